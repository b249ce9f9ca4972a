# What each card is built for. The figures have not been checked against real cards or their data sheets.
# `watts` is its highest power limit. `megahertz` is the clock at which
# its tensor cores reach their stated peak. That of the H100 SXM and the H200 is
# below the 1,980 that their SMs reach. Those of the Blackwell cards and of the NVL cards are their SMs' highest.
- {watts: 70, megahertz: 1590, models: [Tesla T4]}
- {watts: 72, megahertz: 2040, models: [NVIDIA L4]}
- {watts: 150, megahertz: 1695, models: [NVIDIA A10]}
- {watts: 165, megahertz: 1440, models: [NVIDIA A30]}
- {watts: 250, megahertz: 1380, models: [Tesla V100-PCIE-16GB, Tesla V100-PCIE-32GB]}
- {watts: 300, megahertz: 1530, models: [Tesla V100-SXM2-16GB, Tesla V100-SXM2-32GB]}
- {watts: 300, megahertz: 1710, models: [NVIDIA A10G]}
- {watts: 300, megahertz: 1740, models: [NVIDIA A40]}
- {watts: 300, megahertz: 2490, models: [NVIDIA L40]}
- {watts: 350, megahertz: 2520, models: [NVIDIA L40S]}
- {watts: 250, megahertz: 1410, models: [NVIDIA A100-PCIE-40GB]}
- {watts: 300, megahertz: 1410, models: [NVIDIA A100 80GB PCIe, NVIDIA A800 80GB PCIe]}
- {watts: 400, megahertz: 1410, models: [NVIDIA A100-SXM4-40GB, NVIDIA A100-SXM4-80GB, NVIDIA A800-SXM4-80GB]}
- {watts: 350, megahertz: 1620, models: [NVIDIA H100 PCIe, NVIDIA H800 PCIe]}
- {watts: 400, megahertz: 1785, models: [NVIDIA H100 NVL]}
- {watts: 600, megahertz: 1785, models: [NVIDIA H200 NVL]}
- {watts: 700, megahertz: 1830, models: [NVIDIA H100 80GB HBM3, NVIDIA H800, NVIDIA H800 80GB HBM3, NVIDIA H200]}
- {watts: 1000, megahertz: 1965, models: [NVIDIA B200]}
- {watts: 1200, megahertz: 2062, models: [NVIDIA GB200]}
