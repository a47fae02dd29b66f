prompt: "Review: {{review}}\nSentiment:"
select:
  options: [Negative, Positive]
