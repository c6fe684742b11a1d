//! Reads our own replica, as a sink would.

use std::sync::Arc;
use std::time::Duration;

use super::Context;
use crate::clock;
use crate::interop::model::{Pull, Pulled};
use crate::item::filter::Filter;
use crate::protocol::address::{Address, Channel};
use crate::protocol::journal::Heads;
use crate::protocol::message::{self, Locate, MAX_MESSAGE_BYTES, Message, Selection};
use crate::protocol::time::WallTime;
use crate::transport::dds::Port;
use crate::transport::mailbox::Mailbox;

/// Small enough for a sink to have its answer before it asks again.
const REPLY_BYTES: u32 = 128 << 10;
/// Well above the time for which a replica holds a pull.
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Store {
    port: Port,
    mailbox: Mailbox,
    replica: Address,
    request: u32,
}

impl Store {
    pub(super) fn new(context: &Context) -> Self {
        let mailbox = Mailbox::new(2 * MAX_MESSAGE_BYTES);
        Self {
            port: context.dds.port(mailbox.clone()),
            mailbox,
            replica: Address::replica(context.id),
            request: 0,
        }
    }

    /// The end of every journal. A beacon may list only some.
    pub(super) async fn heads(&self) -> Option<Heads> {
        let locate = Message::Locate(Locate {
            since: WallTime::LATEST,
            last: 0,
            filter: Filter::default(),
        });
        let read = |answer: &Message| match answer {
            Message::Located(located) => Some(located.cursor.clone()),
            _ => None,
        };
        self.ask(locate, read).await
    }

    pub(super) async fn pull(&mut self, pull: Pull, wait: bool) -> Option<Pulled> {
        self.request = self.request.wrapping_add(1);
        let request = Message::Pull(message::Pull {
            request: self.request,
            budget: REPLY_BYTES,
            lanes: [true; 3],
            wait,
            committed: false,
            cursor: pull.cursor.clone(),
            selection: Some(Selection {
                filter: Filter::default(),
                latest_only: false,
            }),
        });
        let read = |answer: &Message| match answer {
            Message::Pulled(reply) if reply.request == self.request => {
                Some(Pulled::new(clock::now().wall, pull.clone(), reply))
            }
            _ => None,
        };
        self.ask(request, read).await
    }

    /// `None` if the replica does not answer.
    async fn ask<T>(&self, request: Message, read: impl Fn(&Message) -> Option<T>) -> Option<T> {
        while self.mailbox.try_recv().is_some() {}
        self.port
            .send(Channel::Direct(self.replica), Arc::new(request));
        let answer = async {
            loop {
                if let Some(answer) = read(&self.mailbox.recv().await.message) {
                    return answer;
                }
            }
        };
        tokio::time::timeout(TIMEOUT, answer).await.ok()
    }
}
