// A balanced sink: it joins, reads the partition that it is given, and pulls what it missed.
#include <algorithm>
#include <csignal>
#include <map>

#include "wire.hpp"

volatile std::sig_atomic_t stop = 0;

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: sink DOMAIN NAME\n";
    return 2;
  }
  for (int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stop = 1; });
  Wire wire(argv[1]);
  const std::string name = argv[2];
  auto* topic = wire.topic<DeliveryPubSubType>("revenge/sinks/news");
  auto* assigns = wire.reader(wire.topic<AssignPubSubType>("revenge/sinks/assign"));
  auto* answers = wire.reader(wire.topic<PulledPubSubType>("revenge/sinks/pulled"));
  auto* joins = wire.writer(wire.topic<JoinPubSubType>("revenge/sinks/join"));
  auto* pulls = wire.writer(wire.topic<PullPubSubType>("revenge/sinks/pull"));
  auto* leaves = wire.writer(wire.topic<LeavePubSubType>("revenge/sinks/leave"));

  std::map<uint64_t, uint64_t> cursor;  // The last index read of each journal.
  uint32_t replica = 0;
  DataReader* live = nullptr;
  auto is_unread = [&](const Position& place) { return place.index() > cursor[place.journal()]; };
  auto advance = [&](const std::vector<Position>& places) {
    for (const auto& place : places) {
      if (is_unread(place)) cursor[place.journal()] = place.index();
    }
  };
  auto has_unread = [&](const std::vector<Position>& places) {
    return std::any_of(places.begin(), places.end(), is_unread);
  };
  auto pull = [&] {
    Pull request;
    request.sink(name);
    request.replica(replica);
    for (auto [journal, index] : cursor) {
      auto& place = request.cursor().emplace_back();
      place.journal(journal);
      place.index(index);
    }
    pulls->write(&request);
  };

  for (std::chrono::steady_clock::time_point join_at; !stop; rest()) {
    if (auto now = std::chrono::steady_clock::now(); now >= join_at) {
      join_at = now + std::chrono::seconds(1);
      Join join;
      join.sink(name);
      join.replica(replica);
      joins->write(&join);
    }

    // Anything but the next item of a journal is left to a pull.
    for (const auto& delivery : take<Delivery>(live)) {
      if (delivery.place().index() != cursor[delivery.place().journal()] + 1) continue;
      advance({delivery.place()});
      show(delivery);
    }

    for (const auto& answer : take<Pulled>(answers)) {
      if (answer.sink() != name || !has_unread(answer.cursor())) continue;
      for (const auto& delivery : answer.deliveries()) {
        if (is_unread(delivery.place())) show(delivery);
      }
      advance(answer.cursor());
      if (answer.lost()) std::cerr << "gap: " << answer.lost() << " items have passed retention\n";
      if (answer.more()) pull();
    }

    for (const auto& assign : take<Assign>(assigns)) {
      if (assign.sink() != name) continue;
      if (replica == 0) advance(assign.heads());
      if (assign.replica() != replica) {
        if (live) wire.remove(live);
        replica = assign.replica();
        live = wire.reader(topic, true, assign.partition());
        std::cerr << "assigned to " << assign.partition() << std::endl;
      }
      if (has_unread(assign.heads())) pull();
    }
  }

  Leave leave;
  leave.sink(name);
  leaves->write(&leave);
  leaves->wait_for_acknowledgments({1, 0});
}
