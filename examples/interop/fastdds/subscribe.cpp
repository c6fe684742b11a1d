// Prints live news. In a partition, each line ends with the replica that sent it.
#include "wire.hpp"

template <class Sample>
void print(DataReader* reader) {
  for (int writers = -1;; rest()) {
    if (int now = matched(reader); now != writers) {
      writers = now;
      std::cerr << "matched writers: " << writers << std::endl;
    }
    for (const auto& sample : take<Sample>(reader)) show(sample);
  }
}

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: subscribe DOMAIN [best-effort | partition NAME]\n";
    return 2;
  }
  Wire wire(argv[1]);
  if (argc == 4) {
    auto* topic = wire.topic<DeliveryPubSubType>("revenge/sinks/news");
    print<Delivery>(wire.reader(topic, true, argv[3]));
  } else {
    print<News>(wire.reader(wire.topic<NewsPubSubType>("revenge/news/out"), argc == 2));
  }
}
