// Arithmetic that JavaScript lacks.

/** The nearest number to `value` from `low` to `high`. If `high` is under `low`, it is `low`. */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
