// The few shapes of PromQL from which every query and rule is made.

/** Which series to read, and over what window. */
export class Source {
  constructor(
    private readonly matchers: string[],
    private readonly window: string,
    private readonly offset = "",
  ) {}

  /** The same series, that long before. */
  earlier(duration: string): Source {
    return new Source(this.matchers, this.window, ` offset ${duration}`);
  }

  select(metric: string, ...matchers: string[]): string {
    return this.selector(metric, matchers) + this.offset;
  }

  private selector(metric: string, matchers: string[]): string {
    const all = [...this.matchers, ...matchers];
    return all.length ? `${metric}{${all.join(", ")}}` : metric;
  }

  rate(metric: string, ...matchers: string[]): string {
    return `rate(${this.selector(metric, matchers)}[${this.window}]${this.offset})`;
  }
}

export const HOST = ["job", "instance"];
export const NODE = [...HOST, "numa_node"];

const HOST_MATCHERS = ['job=~"$job"', 'instance=~"$instance"'];

/** The hosts that a dashboard's variables choose. */
export const hosts = new Source(HOST_MATCHERS, "$__rate_interval");
/** The same, narrowed to the chosen NUMA nodes. */
export const nodes = new Source([...HOST_MATCHERS, 'numa_node=~"$numa_node"'], "$__rate_interval");

export function sum(by: string[], vector: string): string {
  return by.length ? `sum by (${by.join(", ")}) (${vector})` : `sum(${vector})`;
}

export function max(by: string[], vector: string): string {
  return by.length ? `max by (${by.join(", ")}) (${vector})` : `max(${vector})`;
}

/**
 * Divides sums, over the CPUs that count both operands: on a hybrid processor, or among hosts of
 * several vendors, some count only one. A zero divisor gives no series. `own` is a further label
 * of the numerator by which to split it.
 */
export function ratio(by: string[], numerator: string, denominator: string, own?: string): string {
  const both = `and on (${[...NODE, "cpu"].join(", ")})`;
  const top = sum(own ? [...by, own] : by, `${numerator} ${both} ${denominator}`);
  const bottom = sum(by, `${denominator} ${both} ${numerator}`);
  return `${top}\n/${own ? ` ignoring (${own}) group_left ()` : ""}\n(${bottom} > 0)`;
}

/** Each value of `label` as a share of them all. */
export function shares(by: string[], vector: string, label: string): string {
  const divide = `/ ignoring (${label}) group_left ()`;
  return `${sum([...by, label], vector)}\n${divide}\n(${sum(by, vector)} > 0)`;
}
