//! A policy inside another document: a ConfigMap, or a chart's values.

use super::*;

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
fn a_file_without_exactly_one_policy_is_refused() {
    for text in ["", "# later\n", "---\n"] {
        assert_refused(text, 1, &["empty"]);
    }
    assert_refused("- a list\n", 1, &["no policy"]);
    assert_refused("kind: Service\n", 1, &["not a descheduler policy"]);
    assert_refused(&format!("{}---\n{}", clean(), clean()), 18, &["lines 1 and 18"]);
}

#[test]
fn a_key_that_has_slipped_out_of_the_policy_is_refused() {
    let values = format!("deschedulerPolicy:\n{}", indented(BODY, 2));
    let parameter = "parameters: [{name: deschedulerPolicy.maxNoOfPodsToEvictTotal, value: '0'}]";
    let cases = [
        (format!("{values}maxNoOfPodsToEvictPerNode: 0"), 16),
        (format!("{values}strategies: {{}}"), 16),
        (format!("{values}{parameter}"), 16),
        (format!("{}---\ngracePeriodSeconds: 0", clean()), 18),
        (format!("{}  evictionBurst: 1", config_map(&clean())), 20),
    ];
    for (text, line) in cases {
        assert_refused(&text, line, &["outside the policy"]);
    }
}

#[test]
fn copies_references_and_prose_are_not_second_policies() {
    let values = indented(&format!("deschedulerPolicy:\n{}", indented(BODY, 2)), 8);
    let source = format!("  source:\n    helm:\n      values: |\n{values}");
    let forms = [
        format!("kind: Application\nspec:\n{source}status:\n{source}"),
        format!("{}  README: 'Edit the DeschedulerPolicy: carefully: it evicts'", config_map(&clean())),
        format!("{}---\nkind: Kustomization\npatches: [{{target: {{kind: DeschedulerPolicy}}}}]", clean()),
        format!("{}---\nkind: KubeSchedulerConfiguration\nprofiles: [a]", clean()),
    ];
    for form in forms {
        assert_eq!(strictly(&form), strictly(&clean()), "{form}");
    }
}

#[test]
fn an_error_in_a_quoted_policy_is_reported_at_its_key_and_not_at_another_line() {
    let policy = edited("EvictTotal", "EvictTotals");
    assert_refused(&format!("data:\n  policy.yaml: {policy:?}\n{}", "# a token\n".repeat(20)), 2, &["EvictTotals"]);
    assert_refused(&format!("data:\n  policy.yaml:\n    |\n{}", indented(&policy, 4)), 6, &["EvictTotals"]);
}

#[test]
fn values_without_profiles_get_the_charts_and_a_warning() {
    let expected = converted(DEFAULT);
    let forms = [
        include_str!("../../../../charts/rebalancer/values.yaml"),
        "kind: Deployment",
        "USER-SUPPLIED VALUES:\nschedule: '0 * * * *'\nnodeSelector: {pool: ops}",
        "deschedulerPolicy: {ignorePvcPods: true}",
        "descheduler: {replicas: 2}",
        "kind: HelmRelease\nspec: {chart: {spec: {chart: descheduler}}}",
        "kind: Application\nspec: {source: {chart: descheduler, helm: {values: 'suspend: true'}}}",
    ];
    for form in forms {
        assert_eq!(converted(form), expected, "{form}");
        assert!(matches!(&strictly(form).1[..], [only] if only.contains("chart's default")), "{:?}", strictly(form).1);
    }
}

#[test]
fn what_only_looks_like_values_without_a_policy_is_refused() {
    let cases: [(&str, u64, &[&str]); 9] = [
        ("schedule: '0 * * * *'\ndeschedulerPolicies: {profiles: []}", 2, &["did you mean `deschedulerPolicy`"]),
        ("suspend: true\ndeschedulerPolicy: null", 2, &["is null", "ConfigMap"]),
        ("suspend: true\ndeschedulerPolicy: [a]", 2, &["not a map"]),
        ("suspend: true\nprofiles: []", 1, &["`kind` is missing"]),
        ("nodeSelector: pool=web", 1, &["`kind` is missing"]),
        ("kind: Deployment\nmetadata: {name: web}", 1, &["not a descheduler policy"]),
        ("kind: HelmRelease\nspec: {chart: {spec: {chart: nginx}}}", 1, &["not a descheduler policy"]),
        ("spec:\n  chart: descheduler\n  valuesFrom: [{name: a}]", 3, &["`valuesFrom`"]),
        ("deschedulerPolicy: {}\ndeschedulerPolicyAPIVersion: v2", 2, &["unknown API version"]),
    ];
    for (text, line, words) in cases {
        assert_refused(text, line, words);
    }
}

#[test]
fn older_values_get_the_parameters_that_they_lack_and_a_bare_policy_does_not() {
    let strategies = "strategies:\n  RemovePodsViolatingNodeAffinity: {enabled: true}\n  LowNodeUtilization:\n    \
        enabled: true\n    params: {nodeResourceUtilizationThresholds: {thresholds: {cpu: 5}}}\n";
    let values =
        format!("deschedulerPolicyAPIVersion: descheduler/v1alpha2\ndeschedulerPolicy:\n{}", indented(strategies, 2));
    let policy: serde_json::Value = serde_yaml::from_str(&converted(&values)).unwrap();
    let expected = [
        r#"{"targetThresholds":{"cpu":50,"memory":50,"pods":50},"thresholds":{"cpu":5,"memory":20,"pods":20}}"#,
        r#"{"nodeAffinityType":["requiredDuringSchedulingIgnoredDuringExecution"]}"#,
    ];
    assert_eq!([0, 1].map(|index| policy["profiles"][index]["pluginConfig"][1]["args"].to_string()), expected);
    assert_refused(&format!("{}{strategies}", HEAD.replace("alpha2", "alpha1")), 4, &["`nodeAffinityType` is missing"]);
}

#[test]
fn a_template_in_values_is_named_as_the_cause() {
    let values = format!("deschedulerPolicy:\n{}", indented(&BODY.replace("shop", "'{{ .Release.Namespace }}'"), 2));
    assert!(strictly(&values).1.iter().any(|line| line.starts_with("12 warning") && line.contains("helm template")));
}
