// echo TYPE: decodes standard input with the code of idlc, and encodes it again.
#include <dds/ddsi/ddsi_cdrstream.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "news.h"
#include "protocol.h"
#include "transport.h"

#define XCDR1 1
#define TYPE(module, name) \
  if (strcmp(argv[1], #name) == 0) return echo(&module##_##name##_desc)

static int echo(const dds_topic_descriptor_t* type) {
  static _Alignas(8) char bytes[1 << 16];
  uint32_t size = fread(bytes, 1, sizeof bytes, stdin), checked = 0;
  if (!dds_stream_normalize_data(bytes, &checked, size, false, XCDR1, type->m_ops)) return 1;

  char* sample = calloc(1, type->m_size);
  dds_istream_t in;
  dds_istream_init(&in, size, bytes, XCDR1);
  dds_stream_read(&in, sample, type->m_ops);

  dds_ostream_t out;
  dds_ostream_init(&out, 0, XCDR1);
  dds_stream_write(&out, sample, type->m_ops);
  return fwrite(out.m_buffer, 1, out.m_index, stdout) != out.m_index;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  TYPE(revenge_protocol, Message);
  TYPE(revenge_protocol, Record);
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
