version: 1
name: Temperature and the cuts
description: >-
  At temperature 1.5, top-p 0.9 lets thousands of tokens into the draw. Drag Min-p up to 0.1, and watch the first step's
  chart: only a few stay.
prompt: On a rainy afternoon, the best thing to do is
seed: 1
max_tokens: 12
sampling: {temperature: 1.5, top_p: 0.9}
