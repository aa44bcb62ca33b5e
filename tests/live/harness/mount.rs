//! A ConfigMap or Secret as a kubelet mounts it: each file is a link through `..data`, which an update swaps.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

pub struct Mount(TempDir);

impl Mount {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let mount = Self(TempDir::new().unwrap());
        mount.update(files);
        for (name, _) in files {
            symlink(format!("..data/{name}"), mount.path(name)).unwrap();
        }
        mount
    }

    pub fn update(&self, files: &[(&str, &str)]) {
        let version = TempDir::new_in(&self.0).unwrap().keep();
        files.iter().for_each(|(name, content)| fs::write(version.join(name), content).unwrap());
        symlink(version, self.path("..data_tmp")).unwrap();
        fs::rename(self.path("..data_tmp"), self.path("..data")).unwrap();
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }
}
