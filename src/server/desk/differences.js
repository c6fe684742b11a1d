// Shows what has changed between two versions, word by word.

import { h } from "../dom.js";

/** Longer changes are shown as one replacement, since the work grows with the square. */
const MAX_CELLS = 4_000_000;
const CONTEXT_CHARACTERS = 120;

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const words = (text) => Array.from(segmenter.segment(text), ({ segment }) => segment);

/** Runs of `[kind, text]`, where the kind is `same`, `del` or `ins`. */
function compare(before, after) {
  const [a, b] = [words(before), words(after)];
  let [start, end] = [0, 0];
  while (start < Math.min(a.length, b.length) && a[start] === b[start]) start++;
  while (start + end < Math.min(a.length, b.length) && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [old, fresh] = [a.slice(start, a.length - end), b.slice(start, b.length - end)];

  const runs = [];
  const add = (kind, text) => {
    if (runs.at(-1)?.[0] === kind) runs.at(-1)[1] += text;
    else if (text) runs.push([kind, text]);
  };
  add("same", a.slice(0, start).join(""));
  let [i, j] = [0, 0];
  if (old.length * fresh.length <= MAX_CELLS) {
    // How many words the rests of the two have in common.
    const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
    for (let x = old.length - 1; x >= 0; x--) {
      for (let y = fresh.length - 1; y >= 0; y--) {
        common[x][y] = old[x] === fresh[y] ? common[x + 1][y + 1] + 1 : Math.max(common[x + 1][y], common[x][y + 1]);
      }
    }
    while (i < old.length && j < fresh.length) {
      if (old[i] === fresh[j]) {
        add("same", old[i++]);
        j++;
      } else if (common[i + 1][j] >= common[i][j + 1]) add("del", old[i++]);
      else add("ins", fresh[j++]);
    }
  }
  add("del", old.slice(i).join(""));
  add("ins", fresh.slice(j).join(""));
  add("same", a.slice(a.length - end).join(""));
  return runs;
}

function shortened(text) {
  const characters = [...text];
  if (characters.length <= 3 * CONTEXT_CHARACTERS) return text;
  return `${characters.slice(0, CONTEXT_CHARACTERS).join("")} […] ${characters.slice(-CONTEXT_CHARACTERS).join("")}`;
}

const FIELDS = {
  Headline: (version) => version.headline,
  Summary: (version) => version.summary,
  Text: (version) => version.display.text,
  Topics: (version) => version.topics.join(", "),
  Priority: (version) => version.priority,
  Embargo: (version) => version.embargoed && new Date(version.embargoed).toLocaleString(),
  Note: (version) => version.note,
};

export function differences(before, after) {
  const changed = Object.entries(FIELDS).flatMap(([name, read]) => {
    const [old, fresh] = [read(before) ?? "", read(after) ?? ""];
    if (old === fresh) return [];
    const runs = compare(old, fresh).map(([kind, text]) => (kind === "same" ? shortened(text) : h(kind, {}, text)));
    return [h("p.note", {}, name), h("p.differences", { dir: "auto" }, runs)];
  });
  return changed.length ? changed : [h("p.note", {}, "Its words are the same.")];
}
