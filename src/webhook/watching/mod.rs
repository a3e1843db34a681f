//! The server's own audit: `passes` judges, `settling` decides what to tell, and the outputs read the `board`.

mod announcer;
pub mod board;
pub mod gauges;
mod ledger;
pub mod options;
pub mod passes;
mod reports;
mod settling;
mod trouble;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use kube::Client;
use tokio::time::sleep;

use super::calls::{Complaint, status_of};
use super::election::{Election, Role};
use crate::commands::subject::Subject;
use announcer::Announcer;
use board::{Notice, Standing, in_trouble};
use ledger::Ledger;
use options::Output;
use passes::Auditor;
use reports::Reports;
use trouble::Trouble;

/// Without a client and its election there are only gauges. Never returns.
pub async fn keep_watch(auditor: Auditor<'_>, live: Option<(&Client, &Election)>) {
    let Some((client, election)) = live else { return auditor.keep_judging(BTreeMap::new()).await };
    let play = async |role| match role {
        Role::Leader => lead(&auditor, client, election).await,
        Role::Alone => auditor.keep_judging(on_the_board(&auditor)).await,
        Role::Follower => {
            auditor.board.is_judging.store(false, Relaxed);
            auditor.board.notices.send_replace(Arc::default());
            std::future::pending().await
        }
    };
    election.in_each_role(play).await;
}

fn on_the_board(auditor: &Auditor) -> BTreeMap<Subject, Trouble> {
    in_trouble(&auditor.board.notices()).map(|(subject, notice)| (subject.clone(), notice.trouble.clone())).collect()
}

/// Never returns.
async fn lead(auditor: &Auditor<'_>, client: &Client, election: &Election) {
    tracing::info!(identity = election.identity, "this replica reports");
    let Auditor { board, options, .. } = auditor;
    let announcer = Announcer { auditor, client, election, complaint: Complaint::default() };
    let reports = Reports::in_both_apis(client, election);
    let complaint = Complaint::default();
    // It proves the right to write, and stops a former leader from doing so.
    let take_over = async || loop {
        election.until_held().await;
        let taken = async {
            let mut ledger = Ledger::open(election.config_maps.clone(), election.identity.clone()).await?;
            ledger.save().await.map(|()| ledger)
        };
        match taken.await {
            Ok(ledger) => break ledger,
            Err(error) if status_of(&error) == Some(409) => {}
            Err(error) => {
                complaint.make("cannot use its ConfigMap, so the audit gives gauges but no Events or reports", &error)
            }
        }
        sleep(options.lease() / 3).await;
    };
    loop {
        let gauges_meanwhile = async {
            sleep(options.lease() / 3).await;
            auditor.keep_judging(on_the_board(auditor)).await;
        };
        let ledger = tokio::select! {
            ledger = take_over() => ledger,
            () = gauges_meanwhile => continue,
        };
        complaint.withdraw();
        // On an empty board the reports would be deleted, and the ledger emptied.
        let inherited = |trouble| Standing::Troubled(Notice::taken_over(trouble));
        let notices = ledger.told.iter().map(|(subject, trouble)| (subject.clone(), inherited(trouble)));
        board.notices.send_replace(Arc::new(notices.collect()));
        let keep_reports = async {
            if options.tells(Output::Reports) {
                join_all(reports.iter().map(|reports| reports.keep(auditor, 3 * options.settle()))).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = auditor.keep_judging(ledger.told.clone()) => {}
            () = keep_reports => {}
            error = announcer.keep_announcing(ledger) => tracing::warn!(%error, "lost hold of its ConfigMap; reading it again"),
        }
    }
}
