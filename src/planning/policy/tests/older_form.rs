//! The policy of version v1alpha1.

use super::*;

#[test]
fn a_stray_key_of_an_older_strategy_is_a_warning_if_that_is_off_or_it_repeats_the_evictor() {
    let with = |entries: &str| strictly(&OLD.replace("{enabled: false}", &format!("{{{entries}}}")));
    let (plan, findings) = with("enabled: false, thresholds: {cpu: 20}");
    assert_eq!(plan, strictly(OLD).0);
    assert!(findings.iter().any(|finding| finding.starts_with("8 warning unknown key `thresholds`")), "{findings:?}");
    assert!(with("enable: true").0.is_none());

    let enabled = |entries: &str| {
        let strategies = format!("strategies:\n  RemoveFailedPods: {{enabled: true, {entries}}}");
        strictly(&OLD.replace("strategies:", &strategies)).0.is_some()
    };
    assert!(enabled("evictLocalStoragePods: true") && enabled("params: {evictLocalStoragePods: true}"));
    assert!(enabled("nodeFit: true, params: {nodeFit: true}"));
    assert!(!enabled("nodeFit: true") && !enabled("colour: blue"));
}

#[test]
fn the_older_form_runs_what_it_enables_with_its_parameters() {
    let workloads = |text: &str| strictly(text).0.unwrap().moves().map(|each| each.subject.workload.clone()).join(" ");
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

#[test]
fn the_older_form_carries_over_every_strategys_parameters() {
    let old = "deschedulerPolicy:\n  strategies:\n    \
        LowNodeUtilization: {enabled: true, params: {namespaces: {exclude: [a]}, \
          nodeResourceUtilizationThresholds: {thresholds: {cpu: 1}, targetThresholds: {cpu: 2}}}}\n    \
        PodLifeTime: {enabled: true, params: {podLifeTime: {maxPodLifeTimeSeconds: 3, podStatusPhases: [Pending]}}}\n    \
        RemoveFailedPods: {enabled: true, params: {failedPods: {reasons: [Evicted]}}}\n    \
        RemovePodsHavingTooManyRestarts: {enabled: true, params: {podsHavingTooManyRestarts: {podRestartThreshold: 4}}}";
    let policy: serde_json::Value = serde_yaml::from_str(&converted(old)).unwrap();
    let args =
        policy["profiles"].as_array().unwrap().iter().map(|profile| profile["pluginConfig"][1]["args"].to_string());
    let expected = [
        r#"{"evictableNamespaces":{"exclude":["a"]},"targetThresholds":{"cpu":2},"thresholds":{"cpu":1}}"#,
        r#"{"maxPodLifeTimeSeconds":3,"states":["Pending"]}"#,
        r#"{"reasons":["Evicted"]}"#,
        r#"{"podRestartThreshold":4}"#,
    ];
    assert_eq!(args.collect_vec(), expected);
}

#[test]
fn older_phases_and_states_add_up() {
    let with = |lists: &str| {
        let params = format!("params: {{podLifeTime: {{maxPodLifeTimeSeconds: 3, {lists}}}}}");
        converted(&format!("{OLD}  PodLifeTime: {{enabled: true, {params}}}"))
    };
    assert_eq!(
        with("states: [PodInitializing], podStatusPhases: [Pending]"),
        with("states: [Pending, PodInitializing]")
    );
}
