// JSON in which a number keeps the digits that it came with, so that a user confirms exactly those.

export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );

export const isExactNumber = (value) => Boolean(JSON.isRawJSON?.(value));

// The same value with ordinary numbers, for the page's own code.
export const plain = (value) => JSON.parse(JSON.stringify(value));
