// Keeps V8 busy, mostly in one function.
function hotLoop(seed) {
  for (let i = 0; i < 300000; i++) seed = (seed * 31 + i) % 1000003;
  return seed;
}

for (let seed = 1; ; ) {
  const rows = Array.from({ length: 500 }, (_, id) => ({ id, name: `row ${id * seed}` }));
  seed = hotLoop(JSON.parse(JSON.stringify(rows)).length + seed);
}
