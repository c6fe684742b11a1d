<?xml version="1.0" encoding="UTF-8"?>
<!--
  Profiles for sources. They are built into revenge: choose one by name, or extend it in a file of
  your own with base_name="Revenge::GoldSource". docs/profiles.md lists every setting.
-->
<dds xmlns="http://www.omg.org/spec/DDS-XML">
  <qos_library name="Revenge">

    <!-- Routine news in bulk. Every item is acked, and may wait 20 ms to fill a batch. -->
    <qos_profile name="BasicSource">
      <datawriter_qos>
        <reliability><kind>RELIABLE_RELIABILITY_QOS</kind></reliability>
        <!-- 1 is basic, 2 silver and 3 gold. 0 leaves each item its own priority. -->
        <transport_priority><value>1</value></transport_priority>
        <batch>
          <enable>true</enable>
          <max_flush_delay><sec>0</sec><nanosec>20000000</nanosec></max_flush_delay>
        </batch>
      </datawriter_qos>
    </qos_profile>

    <!-- News that goes before the routine. It waits 2 ms at most. -->
    <qos_profile name="SilverSource" base_name="BasicSource">
      <datawriter_qos>
        <transport_priority><value>2</value></transport_priority>
        <batch>
          <max_flush_delay><sec>0</sec><nanosec>2000000</nanosec></max_flush_delay>
        </batch>
      </datawriter_qos>
    </qos_profile>

    <!-- Flashes and bulletins. They overtake every backlog and never wait for a batch to fill. -->
    <qos_profile name="GoldSource" base_name="BasicSource">
      <datawriter_qos>
        <transport_priority><value>3</value></transport_priority>
        <batch>
          <max_flush_delay><sec>0</sec><nanosec>0</nanosec></max_flush_delay>
        </batch>
      </datawriter_qos>
    </qos_profile>

  </qos_library>
</dds>
