"""Several strategies, counts or quirks at once, so that an object's prompts share their batches."""

from collections.abc import Iterator, Sequence

from samscope.methods.evaluation import Target
from samscope.methods.options import Options
from samscope.methods.registry import Method
from samscope.methods.scores import Row


def side_by_side(attempts: Sequence[tuple[Method, Options]]) -> Method:
    """Each row has the index of its `attempt`. With a shared memo, no prompt is decoded twice."""

    def run(target: Target, options: Options) -> Iterator[Row]:
        prompts = [prompt for method, own in attempts for prompt in method.run(target, own)]
        image = target.key, target.scene.picture.digest, target.scene.keep
        keys = [(*image, str(prompt.to_row())) for prompt in prompts]
        new = {
            key: prompt
            for key, prompt in zip(keys, prompts, strict=True)
            if key not in options.memo
        }
        options.memo.update(zip(new, target.ask(*new.values()) if new else (), strict=True))
        for index, ((method, own), key) in enumerate(zip(attempts, keys, strict=True)):
            stand_in = own.salience.stand_in if method.needs_salience else method.stand_in
            yield options.memo[key] | {
                "attempt": index,
                "prompt": method.name,
                "stand_ins": stand_in,
            }

    return Method("", run)
