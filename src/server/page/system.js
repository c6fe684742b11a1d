// Draws the domains, their relays, the timeline and the demo's totals.

import { clock, counted, h, number } from "./dom.js";

const CHART_SECONDS = 60;
/** Sinks report once a second, each at its own moment, so rates are taken over a few samples. */
const SMOOTHING = 3;

export function totals({ totals: counts, sinks, pause_ms }) {
  const tile = (name, value, note, tone = "") =>
    h(`div.card.${tone}`, {}, h("dt", {}, name), h("dd", { id: name.split(" ")[0] }, value), h("dd.note", {}, note));
  const verdict = (count) => (count ? "bad" : "good");
  return [
    tile("acked", number(counts.acked), "on a majority's disks"),
    tile("delivered", number(counts.delivered), `over ${counted(sinks, "sink")}`),
    tile("underway", number(counts.underway), "acked, not yet read"),
    tile("lost", number(counts.lost), "overdue by 20 s", verdict(counts.lost)),
    tile("repeated", number(counts.repeated), "read twice by a sink", verdict(counts.repeated)),
    tile("longest pause", pause_ms < 10_000 ? `${number(pause_ms)} ms` : `${number(pause_ms / 1000)} s`, "since the last kill or move"),
  ];
}

export function system({ sites, demo }) {
  const controls = demo?.open ? demo : null;
  const [near, far] = sites.map((site, index) => domain(site, index, controls));
  const bridged = far || sites[0].state.relays.length > 0;
  return [near, bridged && bridge(sites, controls), far];
}

const press = (path, label, description, tone = "") =>
  h(`button.${tone}`, { "data-press": path, "aria-label": description }, label);

function domain({ name, state, partitions, samples }, site, demo) {
  const lead = state.coordinator ? `coordinator ${state.coordinator}, by ${state.election}` : "no agreed coordinator";
  // With none left to hear, the members are unknown, and the demo's buttons must stay.
  const members = demo ? demo.replicas[site].map((_, index) => state.replicas[index] ?? { id: index + 1 }) : state.replicas;
  const replicas = members.map((replica, index) => {
    const running = demo?.replicas[site][index];
    const [verb, label] = running ? ["kill", "Kill"] : ["start", "Restart"];
    const description = `${label} replica ${replica.id} of ${name}`;
    const button = demo && press(`${verb}/${site}/${replica.id}`, label, description, verb);
    return h("li", {}, replicaTile(replica, state.coordinator, running === false, button), partition(replica, partitions[index]));
  });
  const stored = rates(samples, "stored");
  const delivered = rates(samples, "delivered");
  return h("section.card.domain", { "data-key": `site-${site}`, "data-coordinator": state.coordinator, "aria-label": name },
    h("div.heading", {}, h("h2", {}, name), h("span.note", {}, lead)),
    h("ul.replicas", {}, replicas),
    h("div.charts", {},
      chart("stored", "/s", stored),
      chart("delivered", "/s", delivered),
      chart("lag", " items", samples.map((sample) => sample.lag))),
    h("ul.troubles", {}, state.troubles.map((trouble) => h("li", {}, trouble))));
}

function replicaTile(replica, coordinator, killed, button) {
  const [tone, role] =
    killed ? ["down", "killed"]
    : !replica.alive ? ["down", "silent"]
    : !replica.writable ? ["ailing", "read-only"]
    : replica.id === coordinator ? ["leader", "coordinator"]
    : replica.id === replica.coordinator ? ["up", "claims the lead"]
    : ["up", replica.coordinator ? `follows ${replica.coordinator}` : "electing"];
  const lag = replica.behind ? `, ${number(replica.behind)} behind` : "";
  return h(`div.replica.${tone}`, {},
    h("h3", {}, `Replica ${replica.id}`),
    h("p.role", {}, role),
    h("p.note", {}, replica.alive ? counted(replica.items, "item") + lag : "not heard"),
    button);
}

function partition(replica, { count, sinks } = { count: 0, sinks: [] }) {
  const chip = (sink) =>
    h("li", { title: `${number(sink.delivered)} read, ${number(sink.behind)} behind` },
      h("bdi", {}, sink.name || "unnamed"),
      sink.behind > 100 && h("b", {}, ` −${number(sink.behind)}`));
  return h("ul.partition", { "aria-label": `Sinks of replica ${replica.id}` },
    sinks.map(chip),
    count > sinks.length && h("li.more", {}, `${number(count - sinks.length)} more`),
    count === 0 && h("li.more", {}, "no sinks"));
}

function bridge([near, far], demo) {
  const relay = ({ to, connected, standby, behind_in, behind_out }) =>
    h(`div.relay.${connected ? "up" : "down"}`, {},
      h("h3", {}, far?.name === to ? "Relay" : `Relay to ${to}`),
      h("p.role", {}, !connected ? "cut" : standby ? "standing by" : "working"),
      h("p.note", {}, `${number(behind_out)} to go out`),
      h("p.note", {}, `${number(behind_in)} to come in`));
  const absent = h("div.relay.down", {}, h("h3", {}, "Relay"), h("p.role", {}, "not heard"));
  const relays = near.state.relays.length > 0 ? near.state.relays.map(relay) : [absent];
  const other = demo && 1 - demo.mobile.site;
  return h("section.bridge", { "data-key": "bridge", "aria-label": "Relays" },
    h("div.relays", {}, relays),
    demo && (demo.relay ? press("kill/relay", "Cut the relay", null, "kill") : press("start/relay", "Restart the relay", null, "start")),
    demo && press(`move/${other}`, `Move “${demo.mobile.name}” to ${[near, far][other].name}`));
}

function rates(samples, total) {
  return samples.slice(1).map((sample, index) => {
    const earlier = samples[Math.max(0, index + 1 - SMOOTHING)];
    return (1000 * (sample[total] - earlier[total])) / Math.max(1, sample.at - earlier.at);
  });
}

function chart(name, unit, series) {
  const values = series.slice(-CHART_SECONDS - 1);
  const peak = Math.max(0, ...values);
  const left = CHART_SECONDS + 1 - values.length;
  const line = values.map((value, index) => `${left + index} ${(29 - (26 * value) / Math.max(peak, 1)).toFixed(1)}`).join("L");
  const summary = `${name} over the last minute, at most ${number(peak)}${unit}`;
  return h(`figure.${name}`, { title: summary },
    h("figcaption", {}, h("span.note", {}, name), h("b", {}, number(values.at(-1) ?? 0), h("small", {}, unit))),
    h("svg", { viewBox: `0 0 ${CHART_SECONDS} 30`, preserveAspectRatio: "none", role: "img", "aria-label": summary },
      values.length > 1 && [h("path.area", { d: `M${left} 30L${line}V30Z` }), h("path.line", { d: `M${line}` })]));
}

export function timeline(sites) {
  const events = sites.flatMap(({ name, timeline: own }) => own.map((event) => ({ name, ...event })));
  events.sort((a, b) => b.at - a.at || b.number - a.number);
  return events.map(({ name, number: serial, at, kind, what, cause, times }) =>
    h(`li.${kind}`, { "data-key": `${name} ${serial}` },
      clock(at),
      h("div", {},
        h("p", {}, h("span.tag", {}, kind), " ", what, times > 1 && h("b", {}, ` × ${number(times)}`)),
        h("p.note", {}, [sites.length > 1 && name, cause].filter(Boolean).join(" · ")))));
}
