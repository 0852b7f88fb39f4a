// Which hosts a name or a host list means, and which it may have been meant for.

const MOST_IN_A_HOSTLIST = 200_000;

// `a.dc.example` is also `a.dc` and `a`. An address has no shorter form.
function shortForms(name) {
  const labels = /^[\d.]+$/.test(name) ? [name] : name.split(".");
  return labels.map((_, dropped) => labels.slice(0, labels.length - dropped).join("."));
}

// In any letter case, with its domain or without, or as Slurm calls it. A host's very name means it alone.
function rowsNamed(typed) {
  const [whole, ...shorter] = shortForms(typed.trim().toLowerCase());
  const rows = data.named.get(whole) ?? shorter.flatMap((form) => data.named.get(form)?.filter((row) => data.lowerNames[row] === form) ?? []);
  const exact = rows.filter((row) => data.host[row] === typed);
  return exact.length ? exact : rows;
}

// `gpu[08-09,11]` gives gpu08, gpu09 and gpu11. Throws a RangeError for too many.
function expandHostlist(text) {
  const [, prefix, ranges, rest] = text.match(/^([^[]*)\[(\d+(?:-\d+)?(?:,\s*\d+(?:-\d+)?)*)\](.*)$/) ?? [];
  if (!ranges) return [text];
  const spans = ranges.split(/,\s*/).map((range) => range.split("-")).map(([low, high = low]) => [low, Math.max(0, high - low + 1)]);
  const endings = expandHostlist(rest);
  if (spans.reduce((sum, [, length]) => sum + length, 0) * endings.length > MOST_IN_A_HOSTLIST) {
    throw new RangeError(`A host list can name ${number(MOST_IN_A_HOSTLIST)} hosts at most.`);
  }
  const numbers = spans.flatMap(([low, length]) => Array.from({ length }, (_, at) => String(+low + at).padStart(low.length, "0")));
  return numbers.length ? numbers.flatMap((digits) => endings.map((ending) => prefix + digits + ending)) : [text];
}

// As `hearank top --format hostlist` writes it.
function foldHostlist(names) {
  const split = (name) => name.match(/^(.*?)([0-9]{1,18})$/)?.slice(1) ?? [];
  const numbered = groupedBy(new Set(names), (name) => split(name).slice(0, 1));
  const folded = [...numbered].map(([prefix, all]) => (all.length === 1 ? all[0] : `${prefix}[${foldNumbers(all.map((name) => split(name)[1]))}]`));
  return [...[...new Set(names)].filter((name) => !split(name).length), ...folded].sort().join(",");
}

function foldNumbers(numbers) {
  const runs = [];
  for (const digits of numbers.sort((a, b) => a.length - b.length || (a < b ? -1 : 1))) {
    const run = runs.at(-1);
    if (run && digits === String(BigInt(run.last) + 1n).padStart(run.first.length, "0")) run.last = digits;
    else runs.push({ first: digits, last: digits });
  }
  return runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join(",");
}

// What is copied gets pasted into shells and spreadsheets, so a name that either would act on is left out.
const isPlainName = (name) => /^[\p{L}\p{N}_][\p{L}\p{N}._:@/+-]*$/u.test(name);

// The names that at most two slips of the hand part from this one, nearest first. Zeros and dashes count for least.
function nearest(typed, names) {
  const bare = (name) => name.toLowerCase().replace(/(?<!\d)0+(?=\d)/g, "").replace(/[-_ ]/g, "");
  const distance = (name) => (bare(name) === bare(typed) ? 0 : slipsApart(name.toLowerCase(), typed.toLowerCase(), 2));
  const near = [...names].map((name) => [distance(name), name]).filter(([slips]) => slips < Infinity);
  return near.sort(([a, one], [b, other]) => a - b || naturally(one, other)).map(([, name]) => name);
}

function slipsApart(one, other, most) {
  if (one === other) return 0;
  if (!most || Math.abs(one.length - other.length) > most) return Infinity;
  let same = 0;
  while (one[same] === other[same]) same++;
  const after = (mine, theirs) => slipsApart(one.slice(same + mine), other.slice(same + theirs), most - 1);
  return 1 + Math.min(after(1, 0), after(0, 1), after(1, 1));
}

const hostsNear = (typed) => [...new Set(nearest(typed, data.named.keys()).flatMap((name) => data.named.get(name)))].map((row) => data.host[row]);
