version: 1
name: A ban without the dead end
description: A rewind would keep "Mount" and then have to name the wrong mountain. Particles weigh whole texts, so they can leave that start behind.
prompt: The tallest mountain on Earth is
seed: 1
max_tokens: 12
sampling: {temperature: 0.8}
bans: [Everest]
conditioning: particles
