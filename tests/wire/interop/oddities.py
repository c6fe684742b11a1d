"""oddities.py DOMAIN NAME: the endpoints of oddities.rs. They last until standard input ends."""

import sys
import time
from dataclasses import dataclass, fields, replace

import wire
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct, make_idl_struct
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

domain = DomainParticipant(int(sys.argv[1]))


def misfits():
    @dataclass
    class Weather(IdlStruct, typename="Weather"):
        degrees: int

    other = DomainParticipant(int(sys.argv[1]))
    news_in = Topic(domain, "revenge/news/in", wire.News)
    news_out = Topic(domain, "revenge/news/out", wire.News)
    partition = Topic(domain, "revenge/sinks/news", wire.Delivery)
    return [
        DataReader(domain, news_out, Qos(Policy.Durability.TransientLocal)),
        DataReader(other, Topic(other, "revenge/news/out", Weather)),
        DataReader(domain, partition, Qos(Policy.Deadline(10**9))),
        DataWriter(domain, news_in, Qos(Policy.Ownership.Exclusive, Policy.OwnershipStrength(5))),
        DataWriter(domain, news_in, Qos(Policy.DataRepresentation(use_xcdrv2_representation=True))),
    ]


def elsewhere():
    return wire.partition_reader(domain, Topic(domain, "revenge/news/out", wire.News), "elsewhere")


def newer():
    members = wire.News.__annotations__ | {"appended": str}
    longer = make_idl_struct("Longer", "revenge::News", members)
    news = wire.News(
        id="full",
        version=7,
        headline="Head",
        body="<p>Body</p>",
        content_type="text/html",
        topics=["sport/tennis", "uk"],
        priority=wire.NewsPriority.PRIORITY_GOLD,
        trust=93,
        source="desk",
        link="https://example.com/a",
        published_ms=10**12,
        expires_ms=4 * 10**12,
        embargoed_ms=15 * 10**11,
        extras=[wire.Extra("slug", "tennis-final"), wire.Extra("mood", "calm")],
    )
    acks = wire.reader(domain, "revenge/news/acks", wire.Ack)
    topic = Topic(domain, "revenge/sinks/news", wire.Delivery)
    back = wire.partition_reader(domain, topic, "replica-1")
    out = wire.writer(domain, "revenge/news/in", longer)
    while not all(map(wire.matched, (out, acks, back))):
        time.sleep(0.02)

    def write(item):
        values = {field.name: getattr(item, field.name) for field in fields(item)}
        out.write(longer(**values | {"appended": "new"}))

    # That we have matched the partition's writer does not say that it has matched us.
    probes = 0
    while not wire.take(back):
        write(wire.News(headline="Probe"))
        probes += 1
        time.sleep(0.1)
    for item in (news, news, replace(news, body="Other"), replace(news, trust=200)):
        write(item)
    while True:
        for ack in wire.take(acks):
            if ack.number > probes:
                print(ack.number - probes, ack.outcome.name, ack.reason, flush=True)
        for delivery in wire.take(back):
            print("came back", "whole" if delivery.item == news else delivery, file=sys.stderr)
        time.sleep(0.02)


endpoints = {"misfits": misfits, "elsewhere": elsewhere, "newer": newer}[sys.argv[2]]()
print("ready", file=sys.stderr)
sys.stdin.read()
