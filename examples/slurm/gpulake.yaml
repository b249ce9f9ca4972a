advise:
  prices: {gpu: 2.5}
