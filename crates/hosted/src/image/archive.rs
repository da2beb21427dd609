//! The documents around an image's layers.

use std::io::{self, Write};

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Reference;
use super::layer::Layer;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Returns the manifest's digest. Layers stay uncompressed, so that the digest depends on no compressor.
pub(super) fn write(
    reference: &Reference,
    mut config: Value,
    layers: Vec<Vec<u8>>,
    output: impl Write,
) -> io::Result<String> {
    let mut files = Layer::default();
    let mut add = |media_type: &str, blob: Vec<u8>| {
        // ring's is assembly, and so is quick in a debug build too.
        let hash: String = digest(&SHA256, &blob).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let descriptor = json!({"mediaType": media_type, "digest": format!("sha256:{hash}"), "size": blob.len()});
        files.file(path(&descriptor), blob);
        descriptor
    };
    let layers: Vec<_> = layers.into_iter().map(|layer| add("application/vnd.oci.image.layer.v1.tar", layer)).collect();
    let platform = json!({"os": config["os"], "architecture": config["architecture"]});
    config["rootfs"] =
        json!({"type": "layers", "diff_ids": Vec::from_iter(layers.iter().map(|layer| &layer["digest"]))});
    let config = add("application/vnd.oci.image.config.v1+json", config.to_string().into());
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers});
    let mut manifest = add(MANIFEST, manifest.to_string().into());
    manifest["platform"] = platform;
    manifest["annotations"] = json!({"io.containerd.image.name": reference.to_string(), "org.opencontainers.image.ref.name": reference.tag()});

    let index =
        json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [manifest]});
    files.file("index.json", index.to_string());
    files.file("oci-layout", json!({"imageLayoutVersion": "1.0.0"}).to_string());
    // Docker's own image store, and crane, read this in place of the index.
    let layers: Vec<_> = layers.iter().map(path).collect();
    let docker = json!([{"Config": path(&config), "RepoTags": [reference.to_string()], "Layers": layers}]);
    files.file("manifest.json", docker.to_string());
    files.write(output)?;
    Ok(manifest["digest"].as_str().unwrap_or_default().into())
}

fn path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap_or_default().replace(':', "/"))
}
