// echo TYPE: decodes standard input with the code of fastddsgen, and encodes it again.
#include <cstdio>
#include <cstring>

#include "news.cxx"
#include "protocol.cxx"
#include "transport.cxx"

#define TYPE(module, name) \
  if (std::strcmp(argv[1], #name) == 0) return echo<module::name>()

template <class Sample>
int echo() {
  using namespace eprosima::fastcdr;
  static char input[1 << 16], output[1 << 16];
  FastBuffer from(input, std::fread(input, 1, sizeof input, stdin)), to(output, sizeof output);
  Cdr in(from, Cdr::LITTLE_ENDIANNESS), out(to, Cdr::LITTLE_ENDIANNESS);
  Sample sample;
  sample.deserialize(in);
  sample.serialize(out);
  size_t size = out.getSerializedDataLength();
  return std::fwrite(output, 1, size, stdout) != size;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  TYPE(revenge::protocol, Message);
  TYPE(revenge::protocol, Record);
  TYPE(revenge, Frame);
  TYPE(revenge, News);
  TYPE(revenge, Ack);
  TYPE(revenge, Join);
  TYPE(revenge, Assign);
  TYPE(revenge, Delivery);
  TYPE(revenge, Pull);
  TYPE(revenge, Pulled);
  TYPE(revenge, Leave);
  return 2;
}
