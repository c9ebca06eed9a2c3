"""The page's style sheet."""

CSS = """
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --ink: #1b2029; --quiet: #58616f; --rule: #d9dde4;
  --input: #c2410c; --model: #2563c9; --host: #8a55c4; --good: #16753c; --warn: #926000;
  --cool: #8b96a6; --hot-wash: #fff3ec;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12151a; --card: #1b2028; --ink: #e7eaef; --quiet: #a3adbb; --rule: #363e4a;
    --input: #ff9459; --model: #72a9ff; --host: #c39bf0; --good: #5fd08a; --warn: #ecc05a;
    --cool: #6e7a8b; --hot-wash: #32241d;
  }
}
* { box-sizing: border-box; }
body {
  margin: 0; background: var(--page); color: var(--ink);
  font: 16px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
}
main { max-width: 56rem; margin: auto; padding: 1rem clamp(.5rem, 3vw, 1rem); }
header, section {
  background: var(--card); border: 1px solid var(--rule); border-radius: 10px;
  padding: 1rem clamp(.8rem, 3vw, 1.5rem); margin-bottom: 1rem;
}
header { border-top: 5px solid var(--verdict); }
.input-bound { --verdict: var(--input); }
.partly-input-bound { --verdict: var(--warn); }
.compute-bound { --verdict: var(--good); }
h1 { margin: 0; font-size: clamp(1.6rem, 6vw, 2.2rem); line-height: 1.25; color: var(--verdict); }
h2 { margin: 0 0 .5rem; font-size: 1.15rem; }
p { margin: .4rem 0; }
code { font: .9em ui-monospace, monospace; }
.lead { font-size: 1.15rem; }
.quiet { color: var(--quiet); font-size: .9rem; }
.row { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 .7rem; }
.figure { margin-left: auto; font-variant-numeric: tabular-nums; white-space: nowrap; }
.badge {
  padding: 0 .55rem; border-radius: 1rem; font-size: .8rem; font-weight: 600;
  background: var(--input); color: var(--card); white-space: nowrap;
}
dl { display: grid; grid-template-columns: 6.5rem minmax(0, 1fr); gap: .35rem 1rem; }
dt { color: var(--quiet); }
dd { margin: 0; }
@media (max-width: 30rem) {
  dl { display: block; }
  dt { margin-top: .5rem; font-size: .9rem; }
}

.input, .hot { --paint: var(--input); }
.model { --paint: var(--model); }
.host { --paint: var(--host); }
.cool { --paint: var(--cool); }
.phase-real { --paint: #f9731630; }
.phase-traced { --paint: #a855f738; }
.phase-replayed { --paint: #3b82f638; }
.phase-fixed { --paint: #22c55e38; }
.phase-other { --paint: transparent; }
rect { fill: var(--paint); }
.bar { display: block; width: 100%; height: 8px; margin: .25rem 0; border-radius: 3px; }
.bar.thick { height: 26px; margin-bottom: .6rem; }
.legend {
  display: flex; flex-wrap: wrap; gap: .1rem 1.1rem; margin: .5rem 0; padding: 0;
  list-style: none; font-size: .9rem;
}
.legend li { display: flex; align-items: center; gap: .4rem; }
.legend svg { width: 24px; height: 12px; }
.swatch {
  flex: none; width: .95rem; height: .95rem; border-radius: 3px; background: var(--paint);
  border: 1px solid var(--rule); print-color-adjust: exact;
}
figure { margin: 1rem 0 0; }
figcaption { margin-bottom: .7rem; font-size: .9rem; font-weight: 600; }
.plot { display: block; width: calc(100% - 54px); margin-left: 42px; }
.plot, .plot svg { overflow: visible; }
.plot text { fill: var(--quiet); font-size: 12px; }
.grid, .line { fill: none; vector-effect: non-scaling-stroke; }
.grid { stroke: var(--cool); opacity: .35; }
.line { stroke-width: 1.75; stroke-linejoin: round; }
.n0 { stroke: var(--ink); }
.n1 { stroke: var(--model); }
.n2 { stroke: var(--good); }
.n3 { stroke: var(--host); }

.pipeline, .ceilings { margin: .8rem 0 0; padding: 0; list-style: none; }
.ceilings li + li { margin-top: .7rem; }
.pipeline li {
  position: relative; padding: .35rem .8rem; border: 1px solid var(--rule); border-radius: 8px;
}
.pipeline li + li { margin-top: 16px; }
.pipeline li + li::before {
  content: ""; position: absolute; top: -13px; left: 1.2rem;
  border: 7px solid transparent; border-top: 8px solid var(--cool);
}
.pipeline .bottleneck { border: 2px solid var(--input); background: var(--hot-wash); }
"""
