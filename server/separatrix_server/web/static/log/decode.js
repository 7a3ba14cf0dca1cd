// Reads an IterationBatch (protos/separatrix/v1/storage.proto). A tag is field number × 8 + type.

const VARINT = 0;
const DOUBLE = 1;
const BYTES = 2;
const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

class Reader {
  at = 0;
  #strings = new Map();

  constructor(buffer) {
    this.bytes = new Uint8Array(buffer);
    this.view = new DataView(buffer);
  }

  varint() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  double() {
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }

  /** Reads a field's length, and returns where the field ends. */
  end() {
    const length = this.varint();
    return this.at + length;
  }

  /** The same few names come in every event, and decoding each again would take most of the time. */
  string() {
    const end = this.end();
    let node = this.#strings;
    const start = this.at;
    for (; this.at < end; this.at++) {
      const byte = this.bytes[this.at];
      node = node.get(byte) ?? node.set(byte, new Map()).get(byte);
    }
    return (node.text ??= utf8.decode(this.bytes.subarray(start, end)));
  }

  skip(type) {
    if (type === VARINT) this.varint();
    else this.at = type === BYTES ? this.end() : this.at + (type === DOUBLE ? 8 : 4);
  }
}

function readMetric(reader, metrics) {
  let name = "";
  let value = 0;
  for (const end = reader.end(); reader.at < end;) {
    if (reader.varint() === 1 * 8 + BYTES) name = reader.string();
    else value = reader.double();
  }
  metrics[name] = value;
}

function readIteration(reader) {
  const event = {
    sequence: 0,
    iteration: 0,
    part: "",
    metrics: {},
    weights: [],
    bias: 0,
    row: null,
    attempt: 0,
  };
  for (const end = reader.end(); reader.at < end;) {
    const tag = reader.varint();
    if (tag === 1 * 8 + VARINT) event.sequence = reader.varint();
    else if (tag === 2 * 8 + VARINT) event.iteration = reader.varint();
    else if (tag === 3 * 8 + BYTES) event.part = reader.string();
    else if (tag === 4 * 8 + BYTES) readMetric(reader, event.metrics);
    else if (tag === 5 * 8 + BYTES)
      for (const last = reader.end(); reader.at < last;) event.weights.push(reader.double());
    else if (tag === 6 * 8 + DOUBLE) event.bias = reader.double();
    else if (tag === 7 * 8 + VARINT) event.row = reader.varint();
    else if (tag === 8 * 8 + VARINT) event.attempt = reader.varint();
    else reader.skip(tag % 8);
  }
  return event;
}

export function forEachIteration(buffer, take) {
  const reader = new Reader(buffer);
  while (reader.at < buffer.byteLength) {
    reader.varint(); // the batch has only the one field
    take(readIteration(reader));
  }
}
