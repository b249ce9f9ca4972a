# MIG geometry, as `nvidia-smi mig -lgip` and `-lgipp` print it. `mib` is the lowest usable memory reported for a
# profile, and is left out where none is known. `starts` are the memory slices at which an instance may begin.
# Placements of the H100 SXM, GH200, H200, B200 and GB200 are inferred from the other seven-slice cards, and the
# sizes of the B200's three largest profiles are weakly attested.
# NVIDIA's mig-parted gives each A800 and H800 the profiles of its A100 or H100 twin. Their sizes are the twin's.
# The profiles of the H20, B300 and GB300 are those of mig-parted and the GPU Operator, and their placements are inferred.
A30-24GB:
  models: [NVIDIA A30]
  profiles:
    1g.6gb: {memory_slices: 1, starts: [0, 1, 2, 3], mib: 5952, sms: 14}
    2g.12gb: {memory_slices: 2, starts: [0, 2], mib: 11968, sms: 28}
    4g.24gb: {memory_slices: 4, starts: [0], mib: 24000, sms: 56}
A100-40GB:
  models: [NVIDIA A100-SXM4-40GB, NVIDIA A100-PCIE-40GB, NVIDIA A100-PG509-200]
  profiles: &A100-40GB
    1g.5gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 4864, sms: 14}
    1g.10gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 9856, sms: 14}
    2g.10gb: {memory_slices: 2, starts: [0, 2, 4], mib: 9856, sms: 28}
    3g.20gb: {memory_slices: 4, starts: [0, 4], mib: 19968, sms: 42}
    4g.20gb: {memory_slices: 4, starts: [0], mib: 19968, sms: 56}
    7g.40gb: {memory_slices: 8, starts: [0], mib: 40192, sms: 98}
A100-80GB:
  models: [NVIDIA A100-SXM4-80GB, NVIDIA A100 80GB PCIe, NVIDIA PG509-210]
  profiles: &A100-80GB
    1g.10gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 9728, sms: 14}
    1g.20gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 19968, sms: 14}
    2g.20gb: {memory_slices: 2, starts: [0, 2, 4], mib: 19968, sms: 28}
    3g.40gb: {memory_slices: 4, starts: [0, 4], mib: 40192, sms: 42}
    4g.40gb: {memory_slices: 4, starts: [0], mib: 40192, sms: 56}
    7g.80gb: {memory_slices: 8, starts: [0], mib: 80640, sms: 98}
H100-80GB-SXM:
  models: [NVIDIA H100 80GB HBM3]
  profiles: &H100-80GB-SXM
    1g.10gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 9984, sms: 16}
    1g.20gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 20096, sms: 26}
    2g.20gb: {memory_slices: 2, starts: [0, 2, 4], mib: 20096, sms: 32}
    3g.40gb: {memory_slices: 4, starts: [0, 4], mib: 40448, sms: 60}
    4g.40gb: {memory_slices: 4, starts: [0], mib: 40448, sms: 64}
    7g.80gb: {memory_slices: 8, starts: [0], mib: 81152, sms: 132}
H100-80GB-PCIe:
  models: [NVIDIA H100 PCIe]
  profiles: &H100-80GB-PCIe
    1g.10gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 9856, sms: 14}
    1g.20gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 19968, sms: 14}
    2g.20gb: {memory_slices: 2, starts: [0, 2, 4], mib: 19968, sms: 30}
    3g.40gb: {memory_slices: 4, starts: [0, 4], mib: 40192, sms: 46}
    4g.40gb: {memory_slices: 4, starts: [0], mib: 40192, sms: 62}
    7g.80gb: {memory_slices: 8, starts: [0], mib: 80896, sms: 114}
H100-94GB:
  models: [NVIDIA H100 NVL, NVIDIA H100]
  profiles: &H100-94GB
    1g.12gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 10880, sms: 16}
    1g.24gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 22016, sms: 26}
    2g.24gb: {memory_slices: 2, starts: [0, 2, 4], mib: 22016, sms: 32}
    3g.47gb: {memory_slices: 4, starts: [0, 4], mib: 47232, sms: 60}
    4g.47gb: {memory_slices: 4, starts: [0], mib: 47232, sms: 64}
    7g.94gb: {memory_slices: 8, starts: [0], mib: 94848, sms: 132}
A800-40GB:
  models: [NVIDIA A800 40GB Active, NVIDIA A800 40GB PCIe]
  profiles: *A100-40GB
A800-80GB:
  models: [NVIDIA A800-SXM4-80GB, NVIDIA A800 80GB PCIe, NVIDIA A800 80GB PCIe LC]
  profiles: *A100-80GB
H800-80GB-SXM:
  models: [NVIDIA H800, NVIDIA H800 80GB HBM3]
  profiles: *H100-80GB-SXM
H800-80GB-PCIe:
  models: [NVIDIA H800 PCIe]
  profiles: *H100-80GB-PCIe
H800-94GB:
  models: [NVIDIA H800 NVL]
  profiles: *H100-94GB
# Three sizes are from the labels of one user's node. The last row has the SMs of the whole card.
H20-96GB:
  models: [NVIDIA H20]
  profiles:
    1g.12gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 12032, sms: 8}
    1g.24gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 24192, sms: 8}
    2g.24gb: {memory_slices: 2, starts: [0, 2, 4]}
    3g.48gb: {memory_slices: 4, starts: [0, 4], mib: 48512, sms: 32}
    4g.48gb: {memory_slices: 4, starts: [0]}
    7g.96gb: {memory_slices: 8, starts: [0], sms: 78}
GH200-96GB:
  models: [NVIDIA GH200 120GB, NVIDIA GH200 480GB]
  profiles:
    1g.12gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 11264, sms: 16}
    1g.24gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 23552, sms: 26}
    2g.24gb: {memory_slices: 2, starts: [0, 2, 4], mib: 23552, sms: 32}
    3g.48gb: {memory_slices: 4, starts: [0, 4], mib: 47616, sms: 60}
    4g.48gb: {memory_slices: 4, starts: [0], mib: 47616, sms: 64}
    7g.96gb: {memory_slices: 8, starts: [0], mib: 95232, sms: 132}
GH200-144GB:
  models: [NVIDIA GH200 144G HBM3e]
  profiles:
    1g.18gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 17920, sms: 16}
    1g.36gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 36096, sms: 26}
    2g.36gb: {memory_slices: 2, starts: [0, 2, 4], mib: 36096, sms: 32}
    3g.72gb: {memory_slices: 4, starts: [0, 4]}
    4g.72gb: {memory_slices: 4, starts: [0]}
    7g.144gb: {memory_slices: 8, starts: [0]}
H200-141GB:
  models: [NVIDIA H200, NVIDIA H200 NVL]
  profiles:
    1g.18gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 16384, sms: 16}
    1g.35gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 33024, sms: 26}
    2g.35gb: {memory_slices: 2, starts: [0, 2, 4], mib: 33024, sms: 32}
    3g.71gb: {memory_slices: 4, starts: [0, 4], mib: 71168, sms: 60}
    4g.71gb: {memory_slices: 4, starts: [0], mib: 71168, sms: 64}
    7g.141gb: {memory_slices: 8, starts: [0], mib: 143104, sms: 132}
B200-180GB:
  models: [NVIDIA B200]
  profiles:
    1g.23gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 20992, sms: 18}
    1g.45gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 45312, sms: 30}
    2g.45gb: {memory_slices: 2, starts: [0, 2, 4], mib: 45312, sms: 36}
    3g.90gb: {memory_slices: 4, starts: [0, 4], mib: 91648, sms: 72}
    4g.90gb: {memory_slices: 4, starts: [0], mib: 91648, sms: 72}
    7g.180gb: {memory_slices: 8, starts: [0], mib: 182784, sms: 148}
GB200-186GB:
  models: [NVIDIA GB200]
  other_names: [1g.24gb, 3g.95gb, 4g.95gb, 7g.189gb]
  profiles:
    1g.23gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 20480, sms: 18}
    1g.47gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 46592, sms: 32}
    2g.47gb: {memory_slices: 2, starts: [0, 2, 4], mib: 46592, sms: 38}
    3g.93gb: {memory_slices: 4, starts: [0, 4], mib: 93696, sms: 72}
    4g.93gb: {memory_slices: 4, starts: [0], mib: 93696, sms: 76}
    7g.186gb: {memory_slices: 8, starts: [0], mib: 188416, sms: 152}
# The sizes are from one user's measurements.
B300-269GB:
  models: [NVIDIA B300 SXM6 AC, NVIDIA B300 SXM6 PC, NVIDIA B300]
  profiles:
    1g.34gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 31232, sms: 18}
    1g.67gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 68096, sms: 30}
    2g.67gb: {memory_slices: 2, starts: [0, 2, 4], mib: 68096, sms: 36}
    3g.135gb: {memory_slices: 4, starts: [0, 4], mib: 136704, sms: 70}
    4g.135gb: {memory_slices: 4, starts: [0], mib: 136704, sms: 72}
    7g.269gb: {memory_slices: 8, starts: [0], mib: 274432, sms: 148}
# NVIDIA gives these sizes only as about so many GB, taken here as GiB, and no SMs. A DGX Station can have a smaller
# card of the same name, whose profiles run from 1g.31gb to 7g.251gb.
GB300-278GB:
  models: [NVIDIA GB300]
  profiles:
    1g.35gb: {memory_slices: 1, starts: [0, 1, 2, 3, 4, 5, 6], mib: 30720}
    1g.70gb: {memory_slices: 2, starts: [0, 2, 4, 6], mib: 69632}
    2g.70gb: {memory_slices: 2, starts: [0, 2, 4], mib: 69632}
    3g.139gb: {memory_slices: 4, starts: [0, 4], mib: 140288}
    4g.139gb: {memory_slices: 4, starts: [0], mib: 140288}
    7g.278gb: {memory_slices: 8, starts: [0], mib: 282624}
RTX-PRO-6000-96GB:
  models: [NVIDIA RTX PRO 6000 Blackwell Server Edition, NVIDIA RTX PRO 6000 Blackwell Workstation Edition,
    NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition]
  profiles:
    1g.24gb: {memory_slices: 1, starts: [0, 1, 2, 3], mib: 23680, sms: 46}
    2g.48gb: {memory_slices: 2, starts: [0, 2], mib: 48512, sms: 94}
    4g.96gb: {memory_slices: 4, starts: [0], mib: 97280, sms: 188}
# NVIDIA gives its profiles and their shares, but not their usable memory. So a slice is advised once one has been seen.
RTX-PRO-5000-48GB:
  models: [NVIDIA RTX PRO 5000 Blackwell]
  profiles:
    1g.24gb: {memory_slices: 1, starts: [0, 1]}
    2g.48gb: {memory_slices: 2, starts: [0]}
