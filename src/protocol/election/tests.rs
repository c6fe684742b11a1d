//! The worked examples of the two algorithms, message by message.

use std::collections::{BTreeMap, VecDeque};

use super::*;

/// Members 1 to 7, whose clocks and messages move only when the script says so.
struct Class {
    members: BTreeMap<ReplicaId, Election>,
    in_flight: VecDeque<(ReplicaId, Vote)>,
    algorithm: Algorithm,
}

impl Class {
    /// All follow 7, which then dies.
    fn bereaved(algorithm: Algorithm) -> Self {
        let mut class = Self {
            members: BTreeMap::new(),
            in_flight: VecDeque::new(),
            algorithm,
        };
        (1..=7).for_each(|id| class.enter(id));
        for _ in 0..20 {
            (1..=7).for_each(|id| class.tick(id));
            class.deliver_all();
            class.exchange_beacons(&[1, 2, 3, 4, 5, 6, 7]);
        }
        assert_eq!(class.follows(), [7; 7]);
        class.members.remove(&7);
        class
    }

    fn enter(&mut self, id: ReplicaId) {
        self.members.insert(
            id,
            Election::new(self.algorithm, id, &[1, 2, 3, 4, 5, 6, 7]),
        );
    }

    fn with(&mut self, id: ReplicaId, act: impl FnOnce(&mut Election)) {
        if let Some(member) = self.members.get_mut(&id) {
            act(member);
            self.in_flight
                .extend(member.state.votes.drain(..).map(|vote| (id, vote)));
        }
    }

    fn tick(&mut self, id: ReplicaId) {
        self.with(id, Election::tick);
    }

    fn tick_until_it_speaks(&mut self, id: ReplicaId) {
        let waiting = self.in_flight.len();
        let spoke = (0..20).any(|_| {
            self.tick(id);
            self.in_flight.len() > waiting
        });
        assert!(spoke, "{id} stayed silent");
    }

    fn exchange_beacons(&mut self, among: &[ReplicaId]) {
        for &from in among {
            let state = &self.members[&from].state;
            let (leader, epoch) = (state.coordinator.unwrap_or(0), state.epoch);
            for &to in among.iter().filter(|&&to| to != from) {
                self.with(to, |member| member.observe(from, leader, epoch));
            }
        }
    }

    /// Delivers what is in flight now, and returns it in words.
    fn deliver(&mut self) -> String {
        let mut words = Vec::new();
        for (from, vote) in std::mem::take(&mut self.in_flight) {
            let to = if vote.to == EVERYONE {
                "all".to_owned()
            } else {
                vote.to.to_string()
            };
            words.push(format!("{from} {:?} {to}", vote.kind));
            (1..=7).for_each(|id| self.with(id, |member| member.handle(from, vote)));
        }
        words.join(", ")
    }

    fn deliver_all(&mut self) {
        while !self.deliver().is_empty() {}
    }

    fn follows(&self) -> Vec<ReplicaId> {
        self.members
            .values()
            .map(|m| m.state.coordinator.unwrap_or(0))
            .collect()
    }
}

#[test]
fn bully_when_4_notices_first() {
    let mut class = Class::bereaved(Algorithm::Bully);
    class.tick_until_it_speaks(4);
    assert_eq!(class.deliver(), "4 Election 5, 4 Election 6, 4 Election 7");
    assert_eq!(
        class.deliver(),
        "5 Ok 4, 5 Election 6, 5 Election 7, 6 Ok 4, 6 Election 7"
    );
    assert_eq!(class.deliver(), "6 Ok 5");
    class.tick_until_it_speaks(6);
    assert_eq!(class.deliver(), "6 Coordinator all");
    assert_eq!(class.follows(), [6; 6]);

    class.enter(7);
    class.exchange_beacons(&[6, 7]);
    class.tick(7);
    assert_eq!(class.deliver(), "7 Coordinator all");
    assert_eq!(
        (class.follows(), class.deliver()),
        (vec![7; 7], String::new())
    );
}

#[test]
fn bully_ignores_a_stale_coordinator_and_challenges_a_lower_one() {
    let mut class = Class::bereaved(Algorithm::Bully);
    let claim = |leader, epoch| {
        (
            leader,
            Vote {
                kind: VoteKind::Coordinator,
                to: EVERYONE,
                leader,
                epoch,
            },
        )
    };
    let old_epoch = class.members[&1].state.epoch;
    class.in_flight.push_back(claim(5, old_epoch + 1));
    class.deliver();
    assert_eq!(class.deliver(), "6 Election 7");
    class.tick_until_it_speaks(6);
    class.in_flight.push_back(claim(7, old_epoch));
    class.deliver_all();
    assert_eq!(class.follows(), [6; 6]);
}

#[test]
fn invitation_when_4_and_6_both_invite() {
    let mut class = Class::bereaved(Algorithm::Invitation);
    for _ in 0..11 {
        (1..=6).for_each(|id| class.tick(id));
    }
    assert_eq!(class.follows(), [1, 2, 3, 4, 5, 6]);

    class.exchange_beacons(&[1, 2, 4]);
    class.exchange_beacons(&[3, 5, 6]);
    class.tick_until_it_speaks(4);
    class.tick_until_it_speaks(6);
    assert_eq!(
        class.deliver(),
        "4 Invite 1, 4 Invite 2, 6 Invite 3, 6 Invite 5"
    );
    assert_eq!(
        class.deliver(),
        "1 Accept 4, 2 Accept 4, 3 Accept 6, 5 Accept 6"
    );
    assert_eq!(class.follows(), [4, 4, 6, 4, 6, 6]);

    // The two groups meet, and the clock of 4 runs out first.
    for _ in 0..3 {
        [4, 6].into_iter().for_each(|id| class.tick(id));
    }
    while class.in_flight.is_empty() {
        class.exchange_beacons(&[1, 2, 3, 4, 5, 6]);
        class.tick(4);
    }
    assert_eq!(class.deliver(), "4 Invite 6");
    assert_eq!(class.deliver(), "6 Invite 3, 6 Invite 5, 6 Accept 4");
    assert_eq!(class.deliver(), "3 Accept 4, 5 Accept 4");
    assert_eq!(class.follows(), [4; 6]);
}
