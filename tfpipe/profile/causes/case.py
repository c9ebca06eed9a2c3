"""What every cause is judged on, and the fixes that several share."""

from dataclasses import dataclass, replace

from tfpipe.profile.evidence import Evidence, Phase, Shape
from tfpipe.profile.report import Culprit, Fix, Stage
from tfpipe.profile.shares import Shares

_WORTH_DOING, _LARGE_GAIN = 1.05, 1.5
_OWN_FIXES = {
    "optimize": "Pass the dataset through tfpipe.optimize(dataset).",
    "workers": "If the calls of its Python do not depend on each other, pass the {data} through "
    'tfpipe.optimize({data}, workers="auto").',
    "device": 'Pass the dataset through tfpipe.optimize(dataset, device="auto").',
    "convert": "Run `tfpipe convert --in-place` on the project.",
}


@dataclass(frozen=True)
class Diagnosis:
    explanation: str
    culprit: Culprit | None
    fix: Fix


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f} ms"


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    shape: Shape
    real: Phase
    shares: Shares
    cores: float

    def blames(self, part: str) -> bool:
        """Whether the input is what matters most, and `part` of it most of all."""
        shares = self.shares
        outweighed = shares.host > 2 * shares.input and shares.host >= 0.2 * shares.step
        return shares.is_input_slow and not outweighed and shares.slowest == part

    @property
    def bottleneck(self) -> Stage | None:
        stages = self.evidence.trace.stages if self.evidence.trace else []
        return next((stage for stage in stages if stage.is_bottleneck), None)

    @property
    def slowest_stage(self) -> Culprit | None:
        stage = self.bottleneck
        if stage is None:
            return None
        return Culprit(stage.name, stage.costliest_op, stage.op_place or stage.place)

    @property
    def input_alone_s(self) -> float | None:
        """For one step's batches."""
        alone = self.evidence.alone
        return alone.seconds * self.shape.batches_per_step if alone else None

    @property
    def only_shares_cores(self) -> bool:
        """Whether the input is far ahead of the model, and so costs it nothing but CPU time."""
        trace, alone_s = self.evidence.trace, self.input_alone_s
        is_ahead = alone_s is not None and alone_s < self.shares.model / 2
        return is_ahead and trace is not None and trace.wait_s < self.shares.input / 4

    def line(self, part: str, stage: str) -> Culprit:
        found = self.evidence.lines.get(part)
        if found is None:
            return Culprit(stage, None, self.shape.place)
        return Culprit(stage, found.function, found.place)

    def stages(self, found: Diagnosis) -> list[Stage]:
        """The slowest stage is a bottleneck only if the job is held back by it."""
        stages = self.evidence.trace.stages if self.evidence.trace else []
        is_blamed = found.culprit is not None and found.culprit == self.slowest_stage
        stages = [
            replace(stage, is_bottleneck=stage.is_bottleneck and is_blamed) for stage in stages
        ]
        if self.shares.python or (not stages and self.shape.source != "tf.data"):
            line = self.line("prepare", "Python")
            seconds = self.shares.python or self.input_alone_s or 0.0
            is_blamed = self.shares.is_input_slow and not is_blamed and not self.blames("transfer")
            stages.append(
                Stage("Python", "python", line.place, seconds * 1e3, line.op, None, is_blamed)
            )
        return stages

    def expecting(self, advice: str, step_s: float, is_measured: bool = False) -> Fix:
        return Fix(advice, step_s * 1e3, self.shares.step / step_s, is_measured)

    def _with_shorter_epochs(self, step_s: float) -> float:
        """The wait to close an iterator grows with the epoch, so it keeps its share of the step."""
        closing = self.real.mean("closing")
        return (step_s - closing) / (1 - closing / self.shares.step)

    @property
    def _fixed_s(self) -> float | None:
        """The step with `optimize` or `convert`, if measured. Other work stays as it is."""
        fixed = self.evidence.fixed
        if fixed is None or self.evidence.fixed_by not in _OWN_FIXES:
            return None
        step_s = fixed.mean("period") - fixed.mean("host") + self.shares.host
        return self._with_shorter_epochs(step_s)

    def own_fix(self) -> Fix | None:
        """A small gain that leaves most of the loss is not the fix, and may only be noise."""
        if (step_s := self._fixed_s) is None:
            return None
        mends_much = self.shares.step - step_s >= self.shares.input / 3
        if self.shares.step / step_s < (_WORTH_DOING if mends_much else _LARGE_GAIN):
            return None
        return self.expecting(self._advice(str(self.evidence.fixed_by)), step_s, is_measured=True)

    def _advice(self, tool: str) -> str:
        return _OWN_FIXES[tool].format(data="loader" if self.shape.loader else "dataset")

    def input_fix(self, otherwise: str, tool: str | None = None) -> Fix:
        """The measured fix, or else advice with the most that it could gain, `tool` first."""
        if step_s := self._fixed_s:
            gain = self.shares.step / step_s
            otherwise += f" tfpipe's {self.evidence.fixed_by} was tried, and gave {gain:.1f}x."
        elif self.evidence.fixed is None and not self.shape.is_optimized:
            tool = tool or {"tf.data": "optimize", "queues": "convert"}.get(self.shape.source)
            tool = "workers" if self.shape.loader else tool
            if tool:
                otherwise = f"{self._advice(tool)} If that is not enough: {otherwise}"
        least_s = self._with_shorter_epochs(self.shares.step - self.shares.input + self.shares.copy)
        return self.own_fix() or self.expecting(otherwise, least_s)
