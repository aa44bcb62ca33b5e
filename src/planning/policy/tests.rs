mod older_form;
mod presets;
mod shipped;
mod wrappers;

use itertools::Itertools;

use super::*;
use crate::planning::plan::{Plan, plan};

const HEAD: &str = "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n";
const BODY: &str = "\
maxNoOfPodsToEvictTotal: 2
profiles:
  - name: main
    pluginConfig:
      - name: DefaultEvictor
        args:
          evictLocalStoragePods: true
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          constraints: [ScheduleAnyway, DoNotSchedule]
          namespaces: {include: [shop]}
    plugins:
      balance:
        enabled: [RemovePodsViolatingTopologySpreadConstraint]
";

fn clean() -> String {
    format!("{HEAD}{BODY}")
}

fn edited(from: &str, to: &str) -> String {
    assert!(clean().contains(from), "{from}");
    clean().replacen(from, to, 1)
}

fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}\n", "")).join("")
}

fn config_map(policy: &str) -> String {
    format!("kind: ConfigMap\ndata:\n  policy.yaml: |\n{}", indented(policy, 4))
}

/// The demo cluster's plan, and each finding as `line severity cause = suggestion`.
fn outcome(text: &str, unknown_keys: Severity) -> (Option<Plan>, Vec<String>) {
    let (policy, diagnostics) = read("policy.yaml", text, &Registry::builtin(), unknown_keys);
    let findings = diagnostics
        .iter()
        .map(|diagnostic| &diagnostic.finding)
        .filter(|finding| finding.severity <= Severity::Warning);
    let findings = findings
        .map(|finding| format!("{} {} {} = {}", finding.at.line, finding.severity, finding.cause, finding.suggestion));
    (policy.map(|policy| plan(&crate::source::files::demo().unwrap(), &policy.config)), findings.collect())
}

fn strictly(text: &str) -> (Option<Plan>, Vec<String>) {
    outcome(text, Severity::Error)
}

#[track_caller]
fn assert_refused(text: &str, line: u64, words: &[&str]) {
    let (plan, findings) = strictly(text);
    let says = |finding: &String| {
        finding.starts_with(&format!("{line} error")) && words.iter().all(|word| finding.contains(word))
    };
    assert!(plan.is_none() && findings.iter().any(says), "{line} {words:?} in {findings:#?}");
}

#[test]
fn the_default_policy_and_a_clean_one_give_no_finding() {
    assert_eq!(strictly(DEFAULT).1, [""; 0]);
    let (plan, findings) = strictly(&clean());
    assert_eq!((plan.unwrap().moves().count(), findings.len()), (2, 0));
}

#[test]
fn leftovers_are_only_warnings() {
    let leftovers =
        ["tracing: {a: b}", "metadata: {name: x}", "nodeSelector:", "strategies: null", "maxNoOfPodsToEvictTotal: 2"];
    let in_args = edited("          constraints", "          includeSoftConstraints: false\n          constraints");
    for text in leftovers.map(|line| format!("{}{line}", clean())).into_iter().chain([in_args]) {
        let (plan, findings) = strictly(&text);
        assert_eq!(plan, strictly(&clean()).0, "{text}");
        assert!(matches!(&findings[..], [only] if only.contains(" warning ")), "{findings:?}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_a_suggestion() {
    let cases: [(&str, &str, u64, &[&str]); 24] = [
        ("EvictTotal", "EvictTotals", 3, &["did you mean `maxNoOfPodsToEvictTotal`"]),
        ("Total: 2", "Total: -1", 3, &["0 or more"]),
        ("Total: 2", "Total: '2'", 3, &["without quotes"]),
        ("Total: 2", "Total: 2\nmaxNoOfPodsToEvictTotal: 3", 4, &["already set on line", "another value"]),
        ("maxNoOfPodsToEvictTotal: 2", "evictLocalStoragePods: false", 3, &["DefaultEvictor"]),
        ("maxNoOfPodsToEvictTotal: 2", "nodeSelector: 'pool: web'", 3, &["pool=web"]),
        ("maxNoOfPodsToEvictTotal: 2", "evictionsPerSecond: 0", 3, &["out of range"]),
        ("maxNoOfPodsToEvictTotal: 2", "maxUnavailablePerWorkload: 0", 3, &["1 or more"]),
        ("maxNoOfPodsToEvictTotal: 2", "strategies: {}", 3, &["strategies", "profiles"]),
        ("v1alpha2", "v1alpha3", 1, &["unknown API version"]),
        ("v1alpha2", "v1alpha1", 4, &["descheduler/v1alpha2"]),
        ("kind: DeschedulerPolicy\n", "", 1, &["`kind` is missing"]),
        ("          namespaces", "        namespaces", 13, &["`namespaces` belongs inside", "`args`"]),
        ("{include: [shop]}", "{include: [shop], exclude: [back]}", 13, &["include", "exclude"]),
        ("{include: [shop]}", "{exclude: [Shop]}", 13, &["cannot be a namespace"]),
        ("{include: [shop]}", "[shop]", 13, &["a list is not allowed"]),
        ("[ScheduleAnyway,", "[ScheduleAnyWay,", 12, &["did you mean `ScheduleAnyway`"]),
        ("evictLocalStoragePods: true", "labelSelector: {matchLabel: {a: b}}", 9, &["`matchLabels`"]),
        (
            "evictLocalStoragePods: true",
            "labelSelector: {matchExpressions: [{key: a, operator: In}]}",
            9,
            &["one value"],
        ),
        ("evictLocalStoragePods: true", "priorityThreshold: {name: a, value: 1}", 9, &["both"]),
        (
            "Pods: true",
            "Pods: true\n          podProtections: {extraEnabled: [PodsWithPVC]}",
            9,
            &["cannot be combined"],
        ),
        ("balance:", "deschedule:", 16, &["plugins.balance.enabled"]),
        ("enabled: [RemovePods", "enabled: [RemovePod", 16, &["unknown plugin", "did you mean"]),
        ("    plugins:", "\tplugins:", 14, &["YAML"]),
    ];
    for (from, to, line, words) in cases {
        assert_refused(&edited(from, to), line, words);
        if !to.contains('\t') {
            assert_refused(&config_map(&edited(from, to)), line + 3, words);
        }
    }
}

#[test]
fn all_errors_come_at_once() {
    let text = edited("Total: 2", "Total: many\ngracePeriodSeconds: 1.5")
        .replace("true", "sure")
        .replace("include", "incldue");
    let lines = strictly(&text).1.iter().map(|finding| finding.split(' ').next().unwrap().to_owned()).collect_vec();
    assert_eq!(lines, ["3", "4", "10", "14"]);
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    assert_refused(&"[".repeat(100_000), 1, &["YAML"]);
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(",")));
    let (plan, findings) = strictly(&format!("a0: &a0 x\n{}", levels.collect_vec().join("\n")));
    assert!(plan.is_none() && findings[0].contains("past a limit"), "{findings:?}");
    assert_refused(&format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(16)), 2, &["past a limit"]);
}

#[test]
fn one_anchor_may_be_used_many_times() {
    let text = format!("{}disposableVolumes: [&name pages, {}]", clean(), "*name,".repeat(500));
    assert_eq!(strictly(&text), strictly(&format!("{}disposableVolumes: [pages]", clean())));
}

#[test]
fn the_switch_lowers_unknown_keys_and_nothing_else() {
    let (plan, findings) = outcome(&format!("{}colour: blue", clean()), Severity::Warning);
    assert_eq!(plan, strictly(&clean()).0);
    assert!(findings[0].starts_with("17 warning unknown key `colour`"));
    assert!(outcome(&edited("Total: 2", "Total: many"), Severity::Warning).0.is_none());
}

#[test]
fn a_stray_key_that_repeats_its_evictor_is_a_warning_and_any_other_an_error() {
    let places = [("profiles:", 0), ("    pluginConfig:", 4), ("        args:", 8), ("          constraints:", 10)];
    for (before, indent) in places {
        let with = |entry: &str| edited(before, &format!("{:indent$}{entry}\n{before}", ""));
        let (plan, findings) = strictly(&with("evictLocalStoragePods: true"));
        assert_eq!(plan, strictly(&clean()).0, "{findings:?}");
        assert!(findings.len() == 1 && findings[0].contains("DefaultEvictor says the same"), "{findings:?}");
        assert!(strictly(&with("evictLocalStoragePods: false")).0.is_none());
        assert!(strictly(&with("ignorePvcPods: true")).0.is_none());
    }
}

#[test]
fn a_stray_key_is_an_error_if_one_of_its_profiles_does_not_repeat_it() {
    let second = "  - name: second\n    plugins: {balance: {enabled: [RemoveDuplicates]}}\n";
    assert_refused(&format!("{}{second}evictLocalStoragePods: true", clean()), 19, &["unknown key"]);
    let shared = edited(
        "args:\n          constraints: [ScheduleAnyway, DoNotSchedule]",
        "args: &args\n          evictLocalStoragePods: true",
    );
    assert!(strictly(&shared).0.is_some());
    let aliased = format!("{shared}{second}    pluginConfig: [{{name: RemoveDuplicates, args: *args}}]");
    assert_refused(&aliased, 12, &["unknown key"]);
}

const OLD: &str = "\
apiVersion: descheduler/v1alpha1
kind: DeschedulerPolicy
evictLocalStoragePods: true
strategies:
  RemoveDuplicates:
    enabled: false
    params: {removeDuplicates: {excludeOwnerKinds: [ReplicaSet]}}
  LowNodeUtilization: {enabled: false}
  RemovePodsViolatingTopologySpreadConstraint:
    enabled: true
    weight: 5
    params: {includeSoftConstraints: true, nodeFit: true}
";

fn enabling(strategy: &str, args: &str) -> String {
    let point = Registry::builtin().get(strategy).unwrap().point;
    let plugins = format!("  plugins: {{{point}: {{enabled: [{strategy}]}}}}");
    format!("{HEAD}profiles:\n- name: p\n  pluginConfig:\n  - name: {strategy}\n    args: {{{args}}}\n{plugins}\n")
}

#[test]
fn each_strategy_checks_its_arguments() {
    let query = "metricsUtilization: {source: Prometheus, prometheus: {query: up}}";
    let bounds = |name: &str| format!("thresholds: {{{name}: 20}}, targetThresholds: {{{name}: 50}}");
    let cases: [(&str, &str, &[&str]); 15] = [
        ("LowNodeUtilization", "thresholds: {cpu: 70}, targetThresholds: {cpu: 50}", &["cpu", "targetThresholds"]),
        ("LowNodeUtilization", "thresholds: {cpu: 20}, targetThresholds: {memory: 50}", &["same resources"]),
        ("LowNodeUtilization", "thresholds: {cpu: 20}", &["`targetThresholds` is missing"]),
        ("LowNodeUtilization", &bounds("memroy"), &["memroy", "did you mean `memory`"]),
        ("LowNodeUtilization", &bounds("MetricResource"), &["needs a Prometheus query"]),
        ("LowNodeUtilization", &format!("{}, {query}", bounds("cpu")), &["MetricResource and nothing else"]),
        ("LowNodeUtilization", &format!("{}, {query}", bounds("MetricResource")), &["metricsProviders"]),
        ("HighNodeUtilization", "thresholds: {cpu: 120}", &["0 to 100"]),
        ("HighNodeUtilization", "thresholds: {}", &["empty"]),
        ("PodLifeTime", "", &["no criterion"]),
        ("PodLifeTime", "states: [CrashLoop]", &["unknown value"]),
        ("PodLifeTime", "conditions: [{}]", &["every pod"]),
        ("RemovePodsHavingTooManyRestarts", "podRestartThreshold: 0", &["1 or more"]),
        ("RemovePodsViolatingNodeAffinity", "nodeAffinityType: []", &["empty"]),
        ("RemovePodsViolatingNodeTaints", "excludedTaints: ['a=b:NoSchedule']", &["without the effect"]),
    ];
    for (strategy, args, words) in cases {
        assert_refused(&enabling(strategy, args), 7, words);
    }
}

#[test]
fn a_window_is_checked() {
    let with = |windows: &str| format!("{}evictionWindows: [{windows}]", clean());
    assert_refused(&with(""), 17, &["always or never"]);
    assert_refused(&with("{start: '9:00', end: '25:00', timeZone: UTC}"), 17, &["no time of day"]);
    assert_refused(&with("{start: '09:00', end: '17:00', timeZone: Europe/Berlim}"), 17, &["unknown time zone"]);
    assert_refused(&with("{start: '09:00', end: '17:00'}"), 17, &["`timeZone` is missing"]);
}

#[test]
fn a_disabled_list_is_a_warning_unless_it_contradicts() {
    let disabling = |name: &str| format!("{}        disabled: [{name}]", clean());
    assert_refused(&disabling("RemovePodsViolatingTopologySpreadConstraint"), 17, &["both enabled and disabled"]);
    for name in ["RemoveDuplicates", "DefaultEvictor"] {
        let (plan, findings) = strictly(&disabling(name));
        assert_eq!(plan, strictly(&clean()).0);
        assert!(findings[0].starts_with("17 warning disabling"));
    }
}

#[test]
fn each_profile_has_its_own_protections() {
    let second = "  - name: bold\n    pluginConfig: [{name: DefaultEvictor, args: {evictLocalStoragePods: true}}, \
        {name: RemovePodsViolatingTopologySpreadConstraint, args: {constraints: [ScheduleAnyway]}}]\n    \
        plugins: {balance: {enabled: [RemovePodsViolatingTopologySpreadConstraint]}}";
    let plan = strictly(&(edited("Pods: true", "Pods: false") + second)).0.unwrap();
    let by = plan.moves().map(|each| format!("{} {}", each.subject.workload, each.subject.profile)).collect_vec();
    assert_eq!((by, plan.held.len()), (vec!["Deployment/web main".to_owned(), "Deployment/cache bold".to_owned()], 1));
}

#[test]
fn advice_is_given_on_what_is_legal_but_unmeant_or_not_upstreams() {
    let advice = |text: &str| {
        let (policy, diagnostics) = read("p", text, &Registry::builtin(), Severity::Error);
        assert!(policy.is_some(), "{diagnostics:?}");
        diagnostics.iter().map(|each| format!("{}: {}", each.finding.severity, each.finding.cause)).join("\n")
    };
    let packing = enabling("HighNodeUtilization", "thresholds: {cpu: 20}");
    let evening = enabling("LowNodeUtilization", "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}");
    let cases = [
        (evening.replace("[Low", "[ConsolidateNodes, Low"), "warning: LowNodeUtilization spreads pods"),
        (
            packing.replace("[HighNodeUtilization", "[RemoveDuplicates"),
            "warning: HighNodeUtilization is configured but not enabled",
        ),
        (enabling("RemovePodsViolatingTopologySpreadConstraint", ""), "warning: soft constraints"),
        (HEAD.to_owned(), "warning: no strategy is enabled"),
        (edited("[shop]", "['sh*']"), "note: upstream has no globs"),
        (format!("{}evictionBurst: 1", clean()), "note: upstream would ignore `evictionBurst`"),
    ];
    for (text, expected) in cases {
        assert!(advice(&text).starts_with(expected), "{}", advice(&text));
    }
    let guarded = packing.replace("[High", "[RemoveDuplicates, High");
    assert_eq!([advice(&clean()), advice(&packing), advice(&guarded)], ["", "", ""]);
}

fn converted(text: &str) -> String {
    serde_saphyr::to_string(&read("p", text, &Registry::builtin(), Severity::Error).0.unwrap().canonical).unwrap()
}

#[test]
fn the_canonical_form_means_the_same_and_is_its_own() {
    let tricky = enabling("RemoveDuplicates", "namespaces: {exclude: ['no', '1e3', '*', 'null', '010']}");
    for text in [clean().as_str(), OLD, DEFAULT, &tricky] {
        let canonical = converted(text);
        assert_eq!(strictly(&canonical), (strictly(text).0, Vec::new()), "{canonical}");
        assert_eq!(converted(&canonical), canonical);
    }
    let untidy = format!("tracing: {{}}\nnodeSelector:\n{BODY}{HEAD}maxNoOfPodsToEvictTotal: 2");
    assert_eq!(converted(&config_map(&untidy)), converted(&clean()));
}

#[test]
fn each_example_does_its_job_and_draws_no_advice() {
    use crate::testing::{World, spread};
    let crowded = World::new("a1 b1")
        .app("web", "a1 a1 a1 a1", &spread(&[(crate::cluster::model::ZONE, "")]))
        .cpu("web-*", "500m");
    let halves = || World::new("a1 a2").app("web", "a1", "").app("api", "a2", "").cpu("web-*", "2").cpu("api-*", "2");
    let price = |price: &str| format!("metadata: {{labels: {{example.com/hourly-price: '{price}'}}}}");
    let priced = |world: World| world.patch("a1", &price("0.3")).patch("a2", &price("0.1"));
    let cases = [
        (STARTER, crowded.clone(), 2),
        (include_str!("../../../policies/zones.yaml"), crowded.clone(), 2),
        (include_str!("../../../policies/drain.yaml"), World::new("a1 b1").app("web", "a1 b1", "").taint("a1"), 1),
        (include_str!("../../../policies/even-load.yaml"), crowded.clone(), 2),
        (
            include_str!("../../../policies/pack.yaml"),
            World::new("a1 a2 a3").app("web", "a1 a2 a3", "").app("db", &"a1 ".repeat(30), ""),
            1,
        ),
        (include_str!("../../../policies/cut-cost.yaml"), World::new("a1 a2 a3").app("web", "a1 a2 a3", ""), 1),
        (
            include_str!("../../../policies/gpu-defragmentation.yaml"),
            halves().app("large", "-", "").cpu("large-*", "3"),
            1,
        ),
        (
            include_str!("../../../policies/back-to-spot.yaml"),
            priced(World::new("a1 a2").app("web", "a1 a1", "").app("api", "a2", "")),
            2,
        ),
        (include_str!("../../../policies/cleanup.yaml"), crowded.patch("web-0", "status: {phase: Failed}"), 1),
    ];
    for (text, world, evictions) in cases {
        let (policy, diagnostics) = read("p", text, &Registry::builtin(), Severity::Error);
        assert!(diagnostics.iter().all(|diagnostic| diagnostic.finding.severity == Severity::Note), "{diagnostics:?}");
        assert_eq!(plan(&world.snapshot(), &policy.unwrap().config).moves().count(), evictions, "{text}");
    }
}

#[test]
fn the_schema_file_is_current_and_the_manual_has_every_key_in_it() {
    let schema = schema::of(&Registry::builtin());
    let saved: serde_json::Value = serde_json::from_str(include_str!("../../../policies/schema.json")).unwrap();
    assert!(saved == schema, "run `cargo run -- policy schema > policies/schema.json`");
    let manual = [
        include_str!("../../../docs/policy.md"),
        include_str!("../../../docs/strategies.md"),
        include_str!("../../../docs/packing.md"),
    ]
    .concat();
    let types = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for key in types.filter_map(|each| each["properties"].as_object()).flat_map(|properties| properties.keys()) {
        assert!(manual.contains(key.as_str()), "{key}");
    }
}

#[test]
fn slips_that_would_lift_a_filter_are_refused_with_advice_that_works() {
    assert_refused(&enabling("RemoveDuplicates", "namespaces: {exclude:shop}"), 7, &["space after the colon"]);
    assert_refused(&enabling("RemoveDuplicates", "excludeOwnerKinds: [statefulsets]"), 7, &["write `StatefulSet`"]);
    assert_refused(&enabling("RemoveDuplicates", "").replace("args", "agrs"), 7, &["did you mean `args`"]);
    assert_refused(
        &enabling("HighNodeUtilization", "thresholds: {cpu: 1}, namespaces: {}"),
        7,
        &["`evictableNamespaces`"],
    );
    assert_eq!(strictly(&enabling("HighNodeUtilization", "thresholds: {cpu: 200}")).1.len(), 1);
}

#[test]
fn a_non_breaking_space_is_named() {
    assert_refused(&edited("apiVersion: ", "apiVersion:\u{a0}"), 2, &["line 1 has a non-breaking space"]);
}

#[test]
fn a_forks_plugin_is_named_with_what_to_use() {
    let filter = edited("    plugins:\n", "    plugins:\n      filter: {enabled: [KubevirtMigrationAware]}\n");
    assert_refused(&filter, 15, &["OpenShift's fork", "EvictionsInBackground"]);
    assert_refused(&edited("name: DefaultEvictor", "name: LoadAware"), 7, &["Volcano's fork", "metricsUtilization"]);
    assert_refused("apiVersion: operator.openshift.io/v1\nkind: KubeDescheduler", 2, &["operator", "ConfigMap"]);
}

#[test]
fn a_threshold_below_one_is_taken_for_a_slip_in_every_command() {
    let warnings = |low: &str| {
        let text =
            enabling("LowNodeUtilization", &format!("thresholds: {{cpu: {low}}}, targetThresholds: {{cpu: 50}}"));
        let (policy, diagnostics) = read("p", &text, &Registry::builtin(), Severity::Error);
        assert!(policy.is_some());
        let shown = diagnostics.into_iter().filter(|each| each.finding.severity == Severity::Warning);
        shown.map(|each| format!("{}: {}", each.finding.cause, each.finding.suggestion)).join("\n")
    };
    assert_eq!(warnings("0.07"), "`cpu: 0.07` means 0.07 %: thresholds are percentages; for 7 %, write 7");
    assert_eq!(["0", "0.0", "1", "1.5", "20"].map(warnings), [""; 5]);
}
