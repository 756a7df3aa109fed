//! The tree of accounts and users with their fair share, as sshare has it, for the page.

use axum::response::Response;
use serde_json::{Value, json};
use slalom_model::accounting::{AssociationShares, BILLING};
use slalom_protocol::calls;
use slalom_render::tree;

use super::respond_with;
use crate::http::{ApiError, Authenticated};

pub async fn list(Authenticated(client): Authenticated) -> Result<Response, ApiError> {
    respond_with(move || {
        let holders = client.call(calls::shares(Vec::new(), Vec::new()))?.holders;
        let depths = tree::depths(holders.iter().map(|holder| &*holder.association));
        let rows = holders.iter().zip(depths);
        Ok(rows.map(|(holder, depth)| row(holder, depth)).collect())
    })
    .await
}

fn row(holder: &AssociationShares, depth: usize) -> Value {
    let key = &holder.association.key;
    json!({
        "account": key.account,
        "user": key.user,
        "partition": key.partition,
        "depth": depth,
        "shares": holder.share.shares,
        "usage": holder.share.usage,
        "factor": holder.share.factor,
        "billed_seconds": holder.consumption.used.get(BILLING),
    })
}
