"""Made-up reports, for the tests of how a report reads."""

from dataclasses import replace

from tfpipe.profile import report as r


def _timeline(gpus):
    phases = ["real"] * 16 + ["traced"] * 4 + ["other"] * 5 + ["replayed"] * 7 + ["fixed"] * 9
    percents = {"real": 36, "traced": 33, "other": 0, "replayed": 94, "fixed": 88}
    return [
        r.Reading(
            (i + 1) / 4,
            phase,
            (1.1 if phase == "replayed" else 7.2) + i % 3 / 5,
            2_000_000_000 + i * 20_000_000,
            dict.fromkeys(gpus, None if i == 8 else percents[phase] + i % 4),
            dict.fromkeys(gpus, 7_200_000_000),
        )
        for i, phase in enumerate(phases)
    ]


USUAL = r.Report(
    verdict="input-bound",
    confirmed=True,
    cause="transform",
    explanation="The step loses 33.0 ms to decoding and transforming the examples.",
    job="train.py",
    loop="keras",
    batch_size=64,
    examples_per_s=1185.2,
    steps=r.StepTimes(
        120,
        54,
        50,
        58,
        171,
        30,
        118,
        [168 if i % 30 == 9 else 47 + i * 5 % 7 for i in range(120)],
        33,
        20,
        1,
    ),
    experiment=r.Experiment(54, 21, 0.61, 2.57, "input-bound"),
    profiler=r.Profiler(
        20,
        0.6,
        0,
        "input-bound",
        "Your program is NOT input-bound because only 0.0% waits.",
        0,
        None,
    ),
    culprit=r.Culprit("map(load)", "DecodeJpeg", "train.py:41"),
    fix=r.Fix("Pass the dataset through tfpipe.optimize(dataset).", 22.5, 2.4, True),
    pipeline=[
        r.Stage("TFRecordDataset", "read", "train.py:50", 2.1),
        r.Stage("shuffle", "other", "train.py:51", 0.2),
        r.Stage("map(load)", "transform", "train.py:52", 51, "DecodeJpeg", "train.py:41", True),
        r.Stage("labels", "other", "train.py:53", None, depth=1),
        r.Stage("batch", "other", "train.py:54", 1.4),
    ],
    ceilings=[
        r.Ceiling("disk", 9100, "110 kB each, at an uncached 1.0 GB/s"),
        r.Ceiling("decoding", 1230, "the input, drawn alone, on 7.4 of 8 cores"),
        r.Ceiling("pcie", 20000, "602 kB each, at the baseline's 12.0 GB/s, pinned"),
        r.Ceiling("model", 3200, "the step on a replayed batch"),
    ],
    machine=r.Machine(
        8,
        7.4,
        2_300_000_000,
        [r.Gpu(0, "GeForce GTX 1070", 37.5, 7_200_000_000, 8_000_000_000)],
        {"GPU:0": 0.97, "CPU:0": 0.03},
        _timeline([0]),
        ["Utilization is the share of time in which any kernel ran, not how full the GPU is."],
    ),
)

# All that may be missing is.
BARE = replace(
    USUAL,
    verdict="compute-bound",
    confirmed=False,
    cause="overhead",
    explanation="A step takes only 0.40 ms, so much of it goes on starting the step and its ops.",
    batch_size=None,
    examples_per_s=None,
    steps=r.StepTimes(10, 0.4, 0.4, 0.4, 0.4, None, None, [0.4] * 10, 0, 0.4, 0),
    experiment=None,
    profiler=None,
    culprit=None,
    fix=r.Fix("Use a larger batch.", None, None, False),
    pipeline=[],
    ceilings=[r.Ceiling(c.name, None, "the batch size is unknown") for c in USUAL.ceilings],
    machine=r.Machine(2, 0.9, 0, [r.Gpu(0, "A100", None, None, None)], {}, [], []),
    notes=["Not confirmed: no batch was replayed."],
)

LARGE = replace(
    USUAL,
    job="experiments/" * 20 + "train.py",
    pipeline=USUAL.pipeline + [r.Stage("map" * 40, "other", None, 0.1, depth=9)] * 60,
    machine=replace(
        USUAL.machine,
        gpus=[replace(USUAL.machine.gpus[0], index=index) for index in range(8)],
        timeline=_timeline(range(8)),
    ),
)


def named(text):
    """With `text` wherever a user's own words can appear."""
    return replace(
        USUAL,
        job=text,
        explanation=text,
        culprit=r.Culprit(text, text, text),
        fix=replace(USUAL.fix, advice=text),
        profiler=replace(USUAL.profiler, xprof_conclusion=text, logdir=text),
        pipeline=[r.Stage(text, "read", text, 1, text, text + "2", True)],
        ceilings=[r.Ceiling("disk", 1, text)],
        machine=replace(USUAL.machine, gpus=[r.Gpu(0, text, 1, 1, 1)], model_devices={text: 1}),
        notes=[text],
    )
