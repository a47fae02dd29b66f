version: 1
name: No clichés
description: A list of stock phrases, with wildcards and a regex, makes the old library something other than a testament.
prompt: The old library stands as a
seed: 1
max_tokens: 12
sampling: {temperature: 0}
bans:
  - testament
  - beacon of
  - rich tapestry
  - treasure trove
  - hidden gem
  - enduring power
  - passage of time
  - in the heart of
  - at the end of the day
  - little did they know
  - all walks of life
  - {text: nestl*, wildcards: true}
  - {text: delv* into, wildcards: true}
  - steeped in
  - {text: shiver* down, wildcards: true}
  - {regex: '(?i)\bnot (just|only) [^.]{1,40}, but'}
  - {text: vibrant, penalty: 3}
  - {text: bustling, penalty: 3}
