//! A credential for a server, and the kubeconfig that holds it.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub struct User {
    server: String,
    token: String,
    kubeconfig: NamedTempFile,
}

impl User {
    /// Without a certificate authority, any certificate is accepted.
    pub fn new(server: &str, authority: Option<&Path>, token: &str) -> Self {
        Self { token: token.to_owned(), ..Self::with_credential(server, authority, &json!({"token": token})) }
    }

    pub fn with_token_file(server: &str, path: &Path) -> Self {
        Self::with_credential(server, None, &json!({"tokenFile": path}))
    }

    fn with_credential(server: &str, authority: Option<&Path>, credential: &Value) -> Self {
        let cluster = match authority {
            Some(path) => json!({"server": server, "certificate-authority": path}),
            None => json!({"server": server, "insecure-skip-tls-verify": true}),
        };
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": credential}],
        });
        let kubeconfig = NamedTempFile::new().unwrap();
        serde_yaml::to_writer(&kubeconfig, &config).unwrap();
        Self { server: server.to_owned(), token: String::new(), kubeconfig }
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }
}
