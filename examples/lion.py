import optax

import lstm_research as lr


@lr.register_optimizer("lion", "Lion: the sign of the momentum")
class Lion(lr.Optimizer):
    momentum: float = lr.option(0.9, "Weight of the past in the update.", role="traced", ge=0, lt=1)
    memory: float = lr.option(0.99, "Decay of the stored momentum.", role="traced", ge=0, lt=1)

    def build(self, rate: float) -> optax.GradientTransformation:
        # The trainer applies train.weight_decay, so Optax's own is switched off.
        return optax.lion(rate, b1=self.momentum, b2=self.memory, weight_decay=0)
