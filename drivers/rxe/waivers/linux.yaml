# Where rdma_rxe departs from the specification in both Linux 6.1 and 6.12.
# Functions are those of drivers/infiniband/sw/rxe. See docs/kernel-rxe.md.
version: 1
waivers:
  - case: [pd/srq/guards-receives, pd/srq/qp-pd-is-no-good]
    expect: fail
    reason: >-
      The buffers of an SRQ are checked against the PD of the QP, which is the one
      that send_data_in passes on.

  - case: [access/receive/rc*/too-short*, access/receive/rc/no-sge, uc/receive-too-short]
    expect: fail
    reason: >-
      A message longer than its receive counts as a malformed receive. copy_data
      returns EINVAL for it, and send_data_in takes only ENOSPC for a length error.

  - case: flush/sqe/*
    expect: fail
    reason: There is no state SQE. rxe_qp_error takes UC and UD QPs to ERR too.

  - case: notify/solicited/failure
    expect: fail
    reason: >-
      A failed request is not solicited. do_complete in rxe_comp.c passes 0 to
      rxe_cq_post whatever the status.

  - case: [event/access-error/*, event/invalid-request, event/established]
    expect: fail
    reason: The responder raises no event for an error, nor for its first packet.

  - case: sqd/no-event-unasked
    expect: fail
    reason: The drained event always comes. en_sqd_async_notify is stored and never read.
