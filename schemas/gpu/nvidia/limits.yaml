# See ../limits.yaml. Those for NVLink are the ones of DCGM's own health watch.
row_remap_failure:
  finding: row_remap_failure
  severity: critical
  signals: [gpu_remap_failed]
  is_state: true
  detail: A row of its memory could not be remapped.
  next_step: Take the GPU out of service, and have it replaced.
row_remap_pending: &remap
  finding: row_remap
  severity: warning
  signals: [gpu_remap_pending]
  is_state: true
  detail: A faulty row of its memory waited to be remapped.
  next_step: Reset the GPU when it is next free. The faulty memory is in use until then.
row_remap:
  <<: *remap
  signals: [gpu_remapped_uncorrected_count_per_second, gpu_remapped_corrected_count_per_second]
  is_state: false
  detail: Remapped rows of memory rose by {growth:,.0f}.
page_retirement_pending:  # Cards before Ampere retire pages in place of rows.
  <<: *remap
  finding: retired_pages
  signals: [gpu_retirement_pending]
  detail: A faulty page of its memory waited to be retired.
retired_pages:
  <<: *remap
  finding: retired_pages
  signals: [gpu_retired_uncorrected_count_per_second, gpu_retired_corrected_count_per_second]
  is_state: false
  detail: Retired pages of memory rose by {growth:,.0f}.
nvlink_replays: &nvlink
  finding: nvlink_errors
  severity: warning
  signals: [gpu_nvlink_replay_count_per_second, gpu_nvlink_recovery_count_per_second]
  detail: NVLink replays and recoveries rose by {growth:,.0f}.
  next_step: Run `nvidia-smi nvlink -e` and `dcgmi diag -r 3` on the node.
many_crc_errors:
  <<: *nvlink
  signals: &crc [gpu_nvlink_flit_error_count_per_second, gpu_nvlink_data_error_count_per_second]
  peak_from: 100
  detail: NVLink CRC errors rose by {growth:,.0f}, at over 100 a second.
few_crc_errors:
  finding: nvlink_errors
  severity: info
  signals: *crc
  detail: NVLink CRC errors rose by {growth:,.0f}. The link corrects so few by itself.
  next_step: Nothing, unless they grow faster.
