//! The program as people run it, without a cluster.

use std::net::TcpListener;

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

const POLICY: &str = include_str!("../policies/default.yaml");

/// A folder to run in, which is also an empty home.
struct Shell(TempDir);

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Shell {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
        Self(folder)
    }

    fn run(&self, args: &str) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rebalancer"));
        command.current_dir(&self.0).env_clear().env("HOME", self.0.path()).env("KUBECONFIG", "current");
        let output = command.args(args.split_whitespace()).output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    fn failed(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (status, ""), "{}", self.stderr);
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "{word} in {}", self.stderr));
    }

    #[track_caller]
    fn output(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }
}

/// A kubeconfig for a loopback port on which nothing listens, and that port's URL.
fn dead_cluster(user: &str) -> (String, String) {
    let server = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let kubeconfig = format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: u, user: {{{user}}}}}]"
    );
    (kubeconfig, server)
}

#[test]
fn the_demo_shows_moves_counts_holds_and_what_is_fine() {
    let table = Shell::with(&[]).run("plan --demo").output();
    let expected = [
        "3 pods would be evicted",
        "taint retired:NoSchedule",
        "a=2 b=1 c=0 → 1/1/1",
        "replicas share a node",
        "volume pages",
        "evictLocalStoragePods",
        "budget ledger",
        "within maxSkew 2",
    ];
    expected.iter().for_each(|text| assert!(table.contains(text), "{text} in {table}"));
}

#[test]
fn json_and_yaml_hold_the_same_released_fields() {
    let shell = Shell::with(&[]);
    let json: Value = serde_json::from_str(&shell.run("plan --demo -o json").output()).unwrap();
    assert_eq!(json, serde_yaml::from_str::<Value>(&shell.run("plan --demo -o=yaml").output()).unwrap());
    let keys = |pointer: &str| {
        json.pointer(pointer).unwrap().as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(json["formatVersion"], 1);
    assert_eq!(keys(""), "balance evictions examined fine formatVersion held notes");
    assert_eq!(
        keys("/evictions/0"),
        "budget downtime goal landing namespace node pod profile reason strategy workload"
    );
    assert_eq!(keys("/evictions/0/landing"), "nodeCount nodes outcome");
    assert_eq!(keys("/held/0"), "cause detail goal namespace node pod profile reason setting strategy workload");
    assert_eq!(keys("/balance/0"), "domains namespace topologyKey unchangedDomainsLeftOut workload");
}

#[test]
fn a_policy_reads_the_same_in_any_encoding_with_a_byte_order_mark() {
    let marked = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [b"# caf\xe9\n", POLICY.as_bytes()].concat();
    let shell = Shell::with(&[("utf8", marked.as_bytes()), ("utf16", &utf16), ("latin1", &latin1)]);
    for file in ["utf8", "utf16", "latin1"] {
        assert_eq!(
            shell.run(&format!("plan --demo --policy-config-file {file}")).output(),
            shell.run("plan --demo").output()
        );
    }
}

#[test]
fn a_bad_policy_is_exit_2_before_the_cluster_is_contacted() {
    let (kubeconfig, _) = dead_cluster("");
    let typo = format!("maxNoOfPods: 1\n{POLICY}");
    let huge = vec![b'#'; (4 << 20) + 1];
    let shell =
        Shell::with(&[("k", kubeconfig.as_bytes()), ("typo.yaml", typo.as_bytes()), ("empty", b""), ("huge", &huge)]);
    let run = |file: &str| shell.run(&format!("--kubeconfig=k --secure-port=0 --policy-config-file={file}"));
    run("typo.yaml").failed(2, &["typo.yaml:1:1", "unknown key `maxNoOfPods`"]);
    run("empty").failed(2, &["empty:1:1", "is empty"]);
    run("huge").failed(2, &["huge", "4 MiB"]);
    run("absent").failed(2, &["absent"]);
    run("typo.yaml --allow-unknown-policy-keys").failed(1, &["warning: unknown key", "cannot reach"]);
}

#[test]
fn a_real_run_needs_a_policy_and_a_chosen_cluster() {
    let (kubeconfig, server) = dead_cluster("");
    let shell = Shell::with(&[("current", kubeconfig.as_bytes()), ("p", POLICY.as_bytes())]);
    shell.run("--context c").failed(2, &["--policy-config-file"]);
    for flags in ["", "--dry-run=false", "--context="] {
        shell.run(&format!("--policy-config-file p {flags}")).failed(2, &["--kubeconfig or --context"]);
    }
    for args in [
        "--policy-config-file p --context c --secure-port 0 --descheduling-interval=1h30m -v=3",
        "--dry-run=true",
        "plan",
        "snapshot",
    ] {
        shell.run(args).failed(1, &["cannot reach", &server]);
    }
}

#[test]
fn no_kubeconfig_is_exit_1_and_a_bad_flag_exit_2() {
    let shell = Shell::with(&[]);
    shell.run("plan").failed(1, &["no cluster", "current"]);
    shell.run("--dry-run --descheduling-interval=5").failed(2, &["1h30m"]);
    shell.run("plan --demo --snapshot x").failed(2, &["--snapshot"]);
}

#[test]
fn a_broken_credential_is_not_printed() {
    let exec = |script: &str| {
        format!("exec: {{apiVersion: client.authentication.k8s.io/v1, command: /bin/sh, args: [-c, '{script}']}}")
    };
    for user in ["token: [s3cret".to_owned(), exec("echo s3cret; exit 3"), exec("echo s3cret")] {
        let ran = Shell::with(&[("current", dead_cluster(&user).0.as_bytes())]).run("plan -v=9");
        ran.failed(1, &["kubeconfig"]);
        assert!(!ran.stderr.contains("s3cret"), "{}", ran.stderr);
    }
}

#[test]
fn a_snapshot_of_the_first_format_still_opens() {
    let shell = Shell::with(&[("v1.json", include_bytes!("data/snapshot-v1.json"))]);
    let plan: Value = serde_json::from_str(&shell.run("plan --snapshot v1.json -o json").output()).unwrap();
    assert_eq!(plan["evictions"].as_array().unwrap().len(), 1);
    assert_eq!(plan["evictions"][0]["landing"]["nodes"][0], "a1");
    assert!(!plan["notes"].to_string().contains("could not be read"));
}

#[test]
fn text_from_files_cannot_steer_the_terminal() {
    let snapshot = include_str!("data/snapshot-v1.json").replace("web", r"w\u001b[2J\neb");
    let shell = Shell::with(&[("s", snapshot.as_bytes()), ("p", format!("{POLICY}\"\\e[2J\": 1").as_bytes())]);
    let (plan, refusal) =
        (shell.run("plan --snapshot s").output(), shell.run("plan --demo --policy-config-file p").stderr);
    assert!(plan.contains(r"w\u{1b}[2J\neb") && refusal.contains(r"\u{1b}[2J"));
    assert!(!plan.contains('\x1b') && !refusal.contains('\x1b'));
}
