//! Creating all objects of a promotion, or none.

use anyhow::{Context, Error, Result, bail};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::claim::promote;
use flotilla_runtime::{Api, ApiError, Client, Deletion};
use serde_json::Value;

use crate::terminal::{say, warn};
use crate::verbs::{FIELD_MANAGER, wanted::qualified};

pub struct Piece {
    pub resource: ApiResource,
    pub object: Value,
    /// Another policy selects it, so deleting it again could delete the member's.
    pub travels_at_once: bool,
}

impl Piece {
    fn api(&self, plane: &Client) -> Api {
        plane.api(&self.resource, self.object.namespace()).managed_by(FIELD_MANAGER)
    }

    fn name(&self) -> String {
        qualified(&self.resource, self.object.name())
    }
}

pub async fn create(plane: &Client, pieces: &[Piece], dry_run: bool) -> Result<()> {
    for piece in pieces {
        let stored: Value = piece.api(plane).dry_run().create(&piece.object).await.with_context(|| piece.name())?;
        if let Some(field) = promote::loss(&piece.object, &stored) {
            bail!("the control plane would drop or change {field} of {}; check its version and its CRDs", piece.name());
        }
    }
    let mut made = Vec::new();
    for piece in pieces.iter().filter(|_| !dry_run) {
        match piece.api(plane).create::<Value>(&piece.object).await {
            Ok(stored) => made.push((piece, stored)),
            Err(error @ ApiError::Refused { code: ..500, .. }) => {
                undo(plane, &made).await;
                return Err(error).context(piece.name());
            }
            // It may have been stored after all, and then it needs the others.
            Err(error) => return Err(Error::new(error).context(format!("{}; run this again to finish", piece.name()))),
        }
    }
    for piece in pieces {
        say(format!("{} created{}", piece.name(), if dry_run { " (dry run)" } else { "" }));
    }
    Ok(())
}

async fn undo(plane: &Client, made: &[(&Piece, Value)]) {
    for (piece, stored) in made.iter().rev() {
        if piece.travels_at_once {
            warn(&format!("{} stays on the control plane, since a policy has sent it on", piece.name()));
        } else if let Err(error) = piece.api(plane).delete(stored.name(), Deletion::of(stored.uid())).await {
            warn(&format!("{} stays on the control plane: {error}", piece.name()));
        }
    }
}
