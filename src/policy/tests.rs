use itertools::Itertools;

use super::*;
use crate::plan::{Plan, plan};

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
    let findings = diagnostics.iter().map(|diagnostic| &diagnostic.finding);
    let findings = findings.map(|own| format!("{} {} {} = {}", own.at.line, own.severity, own.cause, own.suggestion));
    (policy.map(|policy| plan(&crate::cluster::demo().unwrap(), &policy.config)), findings.collect())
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
    assert_eq!((plan.unwrap().evictions.len(), findings.len()), (2, 0));
}

#[test]
fn every_way_of_keeping_a_policy_gives_the_same_plan() {
    let values = format!("kind: CronJob\ndeschedulerPolicy:\n{}", indented(BODY, 2));
    let json: serde_json::Value = serde_yaml::from_str(&clean()).unwrap();
    let forms = [
        clean().replace('\n', "\r\n"),
        format!("---\n# nothing\n---\nkind: ServiceAccount\n---\n{}---\n", clean()),
        edited("true", "yes"),
        edited("namespaces: {include: [shop]}", "<<: &scope {namespaces: {include: [shop]}}"),
        edited("    plugins:\n", "    plugins:\n      preevictionfilter: {enabled: [DefaultEvictor]}\n"),
        edited("    plugins:\n", "    plugins:\n      preEvictionFilter: {enabled: [DefaultEvictor]}\n"),
        serde_json::to_string_pretty(&json).unwrap().replace("  ", "\t"),
        config_map(&clean()),
        format!("kind: HelmRelease\nspec:\n  values:\n    descheduler:\n{}", indented(&values, 6)),
        config_map(&values),
        values,
    ];
    for form in forms {
        assert_eq!(strictly(&form), strictly(&clean()), "{form}");
    }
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
        ("maxNoOfPodsToEvictTotal: 2", "evictLocalStoragePods: true", 3, &["DefaultEvictor"]),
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
fn a_file_without_exactly_one_policy_is_refused() {
    for text in ["", "# later\n", "---\n"] {
        assert_refused(text, 1, &["empty"]);
    }
    assert_refused("- a list\n", 1, &["no policy"]);
    assert_refused("kind: Deployment\n", 1, &["not a descheduler policy"]);
    assert_refused(&format!("{}---\n{}", clean(), clean()), 18, &["lines 1 and 18"]);
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    assert_refused(&"[".repeat(100_000), 1, &["YAML"]);
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(",")));
    let (plan, findings) = strictly(&format!("a0: &a0 x\n{}", levels.collect_vec().join("\n")));
    assert!(plan.is_none() && findings[0].contains("cannot be read as YAML"), "{findings:?}");
}

#[test]
fn the_switch_lowers_unknown_keys_and_nothing_else() {
    let (plan, findings) = outcome(&format!("{}colour: blue", clean()), Severity::Warning);
    assert_eq!(plan, strictly(&clean()).0);
    assert!(findings[0].starts_with("17 warning unknown key `colour`"));
    assert!(outcome(&edited("Total: 2", "Total: many"), Severity::Warning).0.is_none());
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

#[test]
fn the_older_form_runs_what_it_enables_with_its_parameters() {
    let workloads =
        |text: &str| strictly(text).0.unwrap().evictions.iter().map(|each| each.subject.workload.clone()).join(" ");
    assert_eq!(workloads(OLD), "Deployment/web Deployment/cache");
    assert_eq!(workloads(&OLD.replace("SoftConstraints: true", "SoftConstraints: false")), "Deployment/web");
    assert_eq!(workloads(&OLD.replace("StoragePods: true", "StoragePods: false")), "Deployment/web");
    assert_eq!(workloads(&OLD.replace("nodeFit: true", "thresholdPriority: 0")), "");
    let with_duplicates = OLD.replacen("enabled: false", "enabled: true", 1);
    assert_eq!(workloads(&with_duplicates), workloads(OLD));
    assert!(workloads(&with_duplicates.replace("ReplicaSet", "Job")).contains("Deployment/api"));
    let values = format!("deschedulerPolicy:\n{}", indented(&OLD.lines().skip(2).join("\n"), 2));
    assert_eq!(workloads(&values), workloads(OLD));
    assert!(strictly(OLD).1[0].contains("warning this is a descheduler/v1alpha1 policy"));
}

#[test]
fn the_older_form_is_read_as_strictly() {
    assert_refused(&OLD.replace("nodeFit", "nodeFits"), 12, &["unknown key `nodeFits`"]);
    assert_refused(&OLD.replace("weight: 5", "namespaces: {exclude: [shop]}"), 11, &["`params`"]);
    assert_refused(&OLD.replace("RemoveDuplicates:", "RemoveDuplicate:"), 5, &["did you mean `RemoveDuplicates`"]);
    assert_refused(&OLD.replace("StoragePods: true", "StoragePods: 'true'"), 3, &["true or false"]);
    assert_refused(&OLD.replace("nodeFit: true", "thresholdPriority: 1, thresholdPriorityClassName: a"), 12, &["both"]);
}
