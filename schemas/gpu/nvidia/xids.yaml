# Every XID in use, by the immediate action that NVIDIA's catalogue of October 2025 gives it, with its meaning.
# An action decides the severity, and whether the GPU may have stopped: it is then not called idle until it works again.
- action: reset the GPU
  severity: critical
  may_stop_gpu: true
  next_step: &reset Drain the node and reset the GPU. If this recurs, run `dcgmi diag -r 3`.
  codes:
    46: the GPU stopped answering in time
    62: an internal microcontroller halted
    64: a row of memory could not be remapped
    95: an ECC error that was not contained
    109: a context switch timed out
    110: the GPU met a security fault
    119: the GPU's system processor did not answer
    120: the GPU's system processor failed
    136: an NVLink could not be trained
    140: an ECC error that the driver could not recover from
    143: the GPU failed to start
    155: software took an NVLink down
    156: a faulty part of the chip is to be retired
    158: the GPU timed out for good

- action: restart the node
  severity: critical
  may_stop_gpu: true
  next_step: Drain and restart the node, and check its PCIe and power.
  codes: {79: the GPU has fallen off the bus}

- action: restart the virtual machine
  severity: critical
  may_stop_gpu: true
  next_step: Drain and restart the virtual machine.
  codes: {151: the keys for confidential computing could not be changed}

- action: recover from a memory error
  severity: critical
  may_stop_gpu: true
  next_step: *reset
  codes:
    48: a double-bit ECC error
    171: a double-bit ECC error in the GPU's memory
    172: a double-bit ECC error in one of the chip's caches

- action: recover an NVLink
  severity: critical
  may_stop_gpu: true
  next_step: Drain the node, reset the GPU, and check `nvidia-smi nvlink -e`.
  codes: {74: an NVLink error}

- action: check the cables
  severity: critical
  may_stop_gpu: true
  next_step: Drain the node, and reseat the GPU's power cables.
  codes: {54: the board has no auxiliary power}

- action: decode an NVLink 5 error
  severity: warning
  may_stop_gpu: true
  next_step: Read this XID's line in the node's kernel log. If it says Fatal, drain the node and reset the GPU.
  codes:
    144: an NVLink error, in the link's SAW unit
    145: an NVLink error, on the receiving side
    146: an NVLink error, on the sending side
    147: an NVLink error, in the link's TREX unit
    148: an NVLink error, in the link's control unit
    149: an NVLink error, such as a link that went down
    150: an NVLink error, in the link's firmware

- action: update the software
  severity: warning
  may_stop_gpu: true
  next_step: Install drivers on the host and in the guest that suit each other.
  codes: {78: a vGPU could not start}

- action: investigate
  severity: warning
  may_stop_gpu: true
  next_step: Read the node's kernel log around it, and run `dcgmi diag -r 3`.
  codes:
    61: an internal microcontroller met a breakpoint, which only old drivers report
    159: a command failed on the link to the CPU
    166: an NVLink had confidential traffic before it could encrypt it
    167: a PCIe request timed out for good
    168: the GPU has less memory, since a protected region has errors
    169: the security microcontroller halted
    170: an NVLink raised an interrupt under confidential computing

- action: report it
  severity: warning
  next_step: The GPU can go on working. Tell its vendor if this recurs.
  codes:
    142: a video encoder failed
    162: power smoothing is on again
    163: power smoothing has been turned off
    164: the circuit for power smoothing is near the end of its life
    165: the circuit for power smoothing is worn out

- action: restart the application
  severity: info
  is_applications: true
  next_step: &restart Restart the application, and check it with compute-sanitizer if this recurs.
  codes:
    8: the GPU stopped working on an application's commands
    11: &corrupt the stream of commands was invalid or corrupt
    13: a kernel raised an exception
    25: the stream of commands had an illegal one
    31: a kernel used an illegal address
    32: *corrupt
    60: the video processor raised an exception
    69: a graphics command was invalid
    80: data was corrupt when it reached the GPU
    86: &flow the optical flow engine raised an exception
    139: *flow
    39 40 41 70 71 72 75 76 77 85 126 127 128 129 130 131 132 133 134 135: a copy engine raised an exception
    68 83 84 88 89 96 97 98: a video decoder raised an exception
    82 99 100 101 102 103 104 105: a JPEG decoder raised an exception

- action: restart the application
  severity: info
  next_step: Restart the application. The GPU needs a reset only if a remap is pending.
  codes: {94: "an ECC error, contained to one application"}

- action: ignore it
  severity: info
  is_applications: true
  next_step: Nothing, unless others come with it.
  codes:
    43: an application's fault stopped its work
    45: the driver cleaned up after an application that was stopped

- action: ignore it
  severity: info
  next_step: Nothing, unless it recurs or others come with it.
  codes:
    37: the firmware was given a command that it lacks
    38: the firmware's watchdog ran out
    44: the graphics engine had a fault in a context switch
    63: a row of memory was marked to be remapped
    66 67: the driver made an illegal access
    92: single-bit ECC errors are frequent
    93: the board's record of errors has been written too often
    106 107: the board's management controller sent a test message
    121: the link to the CPU corrected an error
    137: an access over NVLink lacked the right
    141: CUDA's fast path had an error
    152: the deep learning accelerator used an illegal address
    153: the deep learning accelerator timed out
    154: the recovery that another XID calls for has changed
    157: a faulty part of the chip could not be retired
    160: a memory channel was marked to be retired
    161: a memory channel could not be retired
