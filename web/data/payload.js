// Unpacks the blocks that src/render/html/payload.c embeds in the page.

/** @param {string} id */
export function hasBlock(id) {
  return document.getElementById(`block-${id}`) !== null;
}

/** @param {string} id */
function inflate(id) {
  const text = atob(document.getElementById(`block-${id}`)?.textContent ?? '');
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new DecompressionStream('deflate');
  const writer = stream.writable.getWriter();
  writer.write(packed);
  writer.close();
  return new Response(stream.readable);
}

/** @param {string} id */
export function readJson(id) {
  return inflate(id).json();
}

class VarintReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.offset = 0;
  }

  /**
   * Reads numbers whose first byte holds the sign in its lowest bit.
   * @param {number} count
   */
  numbers(count) {
    const { bytes } = this;
    const values = new Float64Array(count);
    let { offset } = this;
    for (let i = 0; i < count; i++) {
      const first = bytes[offset++];
      let magnitude = (first & 0x7f) >> 1;
      for (let byte = first, scale = 64; byte & 0x80; scale *= 128) {
        byte = bytes[offset++];
        magnitude += (byte & 0x7f) * scale;
      }
      values[i] = first & 1 ? -magnitude - 1 : magnitude;
    }
    this.offset = offset;
    return values;
  }
}

/**
 * Reads named columns of numbers.
 * @param {string} id
 * @returns {Promise<Record<string, Float64Array>>}
 */
export async function readColumns(id) {
  const reader = new VarintReader(new Uint8Array(await inflate(id).arrayBuffer()));
  /** @type {Record<string, Float64Array>} */
  const columns = {};
  while (reader.offset < reader.bytes.length) {
    const [nameLength, count, isDifferences] = reader.numbers(3);
    const name = String.fromCharCode(...reader.numbers(nameLength));
    const values = reader.numbers(count);
    if (isDifferences) for (let i = 1; i < count; i++) values[i] += values[i - 1];
    columns[name] = values;
  }
  return columns;
}
