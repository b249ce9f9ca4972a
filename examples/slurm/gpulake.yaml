collect: {profiles: [dcgm], sacct: true}
advise:
  prices: {gpu: 2.5}
