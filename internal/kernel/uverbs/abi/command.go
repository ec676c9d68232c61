package abi

// Cmd is a command of the write() ABI, which [MethodInvokeWrite] carries. The
// Response field of a command's struct is not used there.
type Cmd uint32

// The commands.
const (
	CmdGetContext Cmd = iota
	CmdQueryDevice
	CmdQueryPort
	CmdAllocPD
	CmdDeallocPD
	CmdCreateAH
	CmdModifyAH
	CmdQueryAH
	CmdDestroyAH
	CmdRegMR
	CmdRegSMR
	CmdReregMR
	CmdQueryMR
	CmdDeregMR
	CmdAllocMW
	CmdBindMW
	CmdDeallocMW
	CmdCreateCompChannel
	CmdCreateCQ
	CmdResizeCQ
	CmdDestroyCQ
	CmdPollCQ
	CmdPeekCQ
	CmdReqNotifyCQ
	CmdCreateQP
	CmdQueryQP
	CmdModifyQP
	CmdDestroyQP
	CmdPostSend
	CmdPostRecv
	CmdAttachMcast
	CmdDetachMcast
	CmdCreateSRQ
	CmdModifySRQ
	CmdQuerySRQ
	CmdDestroySRQ
	CmdPostSRQRecv
	CmdOpenXRCD
	CmdCloseXRCD
	CmdCreateXSRQ
	CmdOpenQP
)

// CmdFlagExtended marks the extended form of a command.
const CmdFlagExtended Cmd = 0x80000000

// The extended commands.
const (
	CmdExQueryDevice = CmdFlagExtended | CmdQueryDevice
	CmdExCreateCQ    = CmdFlagExtended | CmdCreateCQ
	CmdExCreateQP    = CmdFlagExtended | CmdCreateQP
	CmdExModifyQP    = CmdFlagExtended | CmdModifyQP
)
