<?xml version="1.0" encoding="UTF-8"?>
<!--
  Profiles for sinks. They are built into revenge: choose one by name, or extend it in a file of
  your own with base_name="Revenge::MobileSink". docs/profiles.md lists every setting.
-->
<dds xmlns="http://www.omg.org/spec/DDS-XML">
  <qos_library name="Revenge">

    <!-- An archive or a newsroom system: all that the replicas hold, then live news, with no gaps. -->
    <qos_profile name="ReliableSink">
      <datareader_qos>
        <reliability><kind>RELIABLE_RELIABILITY_QOS</kind></reliability>
        <!-- VOLATILE_DURABILITY_QOS would start from now. -->
        <durability><kind>TRANSIENT_LOCAL_DURABILITY_QOS</kind></durability>
        <history><kind>KEEP_ALL_HISTORY_QOS</kind></history>
      </datareader_qos>
    </qos_profile>

    <!-- A ticker on a wall: live news only. What it misses is not fetched again. -->
    <qos_profile name="BestEffortSink">
      <datareader_qos>
        <reliability><kind>BEST_EFFORT_RELIABILITY_QOS</kind></reliability>
        <durability><kind>VOLATILE_DURABILITY_QOS</kind></durability>
      </datareader_qos>
    </qos_profile>

    <!-- A printer or a person: one item a second, from now on. The rest wait their turn. -->
    <qos_profile name="SlowSink">
      <datareader_qos>
        <reliability><kind>RELIABLE_RELIABILITY_QOS</kind></reliability>
        <time_based_filter>
          <minimum_separation><sec>1</sec><nanosec>0</nanosec></minimum_separation>
        </time_based_filter>
        <property>
          <value>
            <!-- With false, items that come too fast are dropped and the sink is told. -->
            <element><name>revenge.paced</name><value>true</value></element>
          </value>
        </property>
      </datareader_qos>
    </qos_profile>

    <!-- A device on a thin link that comes and goes: the last 20 items, then live news. -->
    <qos_profile name="MobileSink" base_name="ReliableSink">
      <datareader_qos>
        <history><kind>KEEP_LAST_HISTORY_QOS</kind><depth>20</depth></history>
        <property>
          <value>
            <!-- When catching up, skip the versions that a later one supersedes. -->
            <element><name>revenge.latest_only</name><value>true</value></element>
            <!-- Only the items that pass the sink's filter cross the link. -->
            <element><name>revenge.filter_at_replica</name><value>true</value></element>
          </value>
        </property>
      </datareader_qos>
    </qos_profile>

  </qos_library>
</dds>
