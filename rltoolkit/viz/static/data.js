// Reads the bytes that packing.py writes.

/** The number of values in the rising array that are at most `value`. */
export function countUpTo(array, value) {
  let low = 0;
  let high = array.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (array[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Undo the differences. Without `starts`, each row's is from the row before. */
function readCodes(body, { offset, width, largest }, length, starts) {
  const Kind =
    largest < 2 ** 7
      ? Int8Array
      : largest < 2 ** 15
        ? Int16Array
        : largest < 2 ** 31
          ? Int32Array
          : Float64Array;
  const codes = new Kind(length);
  if (width === 0) return codes;
  const groups = starts ?? [0, length];
  for (let group = 0; group + 1 < groups.length; group++) {
    const start = groups[group];
    const end = groups[group + 1];
    const back = group ? start - groups[group - 1] : 0;
    for (let row = start; row < end; row++) {
      let folded = 0;
      for (let place = width - 1; place >= 0; place--) {
        folded = folded * 256 + body[offset + place * length + row];
      }
      const earlier = row - start < back ? codes[row - back] : row ? codes[row - 1] : 0;
      codes[row] = earlier + (folded & 1 ? -(folded + 1) / 2 : folded / 2);
    }
  }
  return codes;
}

/** Read on first use: what is only shown under the pointer should not delay the first picture. */
class Column {
  #packed;
  #codes = null;

  constructor(body, facts, { length, starts }) {
    Object.assign(this, { step: facts.step, null: facts.null, labels: facts.labels });
    const bytes = body.slice(facts.offset, facts.offset + facts.width * length);
    this.#packed = [bytes, { ...facts, offset: 0 }, length, starts];
  }

  get codes() {
    if (!this.#codes) [this.#codes, this.#packed] = [readCodes(...this.#packed), null];
    return this.#codes;
  }
}

/** Rows grouped by frame, as `Timed` in packing.py. */
class Timed {
  constructor(body, facts) {
    const groups = facts.$groups;
    this.frames = readCodes(body, facts.frames, groups);
    this.durations = facts.durations && readCodes(body, facts.durations, groups);
    this.starts = new Int32Array(groups + 1);
    readCodes(body, facts.counts, groups).forEach((count, group) => {
      this.starts[group + 1] = this.starts[group] + count;
    });
    this.length = this.starts[groups];
    this.columns = new Map();
    for (const [name, column] of Object.entries(facts.columns)) {
      this.columns.set(name, new Column(body, column, this));
    }
  }

  /** The last group that starts at `frame` or before; -1 if there is none. */
  groupAt(frame) {
    return countUpTo(this.frames, frame) - 1;
  }

  /** The frame after the last at which a group is shown. */
  endOf(group) {
    const next = this.frames[group + 1] ?? Infinity;
    return this.durations ? Math.min(this.frames[group] + this.durations[group], next) : next;
  }

  /** The rows shown at `frame`, as [first, one past the last]. */
  rowsAt(frame) {
    const group = this.groupAt(frame);
    if (group < 0 || frame >= this.endOf(group)) return [0, 0];
    return [this.starts[group], this.starts[group + 1]];
  }

  frameOf(row) {
    return this.frames[countUpTo(this.starts, row) - 1];
  }

  /** A number or a text; null if the value is, or if there is no such column. */
  get(name, row) {
    const column = this.columns.get(name);
    if (!column) return null;
    const code = column.codes[row];
    if (code === column.null) return null;
    return column.labels ? column.labels[code] : code * column.step;
  }

  valueAt(frame, name = "value") {
    const [first, end] = this.rowsAt(frame);
    return end > first ? this.get(name, end - 1) : null;
  }
}

/** The manifest, with a `Timed` in the place of each table. */
export async function unpack(packed) {
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const end = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const body = bytes.subarray(end);
  return JSON.parse(new TextDecoder().decode(bytes.subarray(4, end)), (_, value) =>
    typeof value?.$groups === "number" ? new Timed(body, value) : value,
  );
}
