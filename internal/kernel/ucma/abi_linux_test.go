//go:build ctools

package ucma

import (
	"testing"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/internal/kernel/uverbs/layout"
)

func TestLayoutsMatchTheKernelHeader(t *testing.T) {
	layout.Check(t, layout.Spec{
		Headers: []string{"rdma/rdma_user_cm.h"},
		Structs: []any{
			cmdHdr{}, createID{}, destroyID{}, migrateID{}, bind{}, resolveAddr{}, resolveRoute{}, query{}, queryAddrResp{},
			connParam{}, udParam{}, connect{}, listen{}, accept{}, reject{}, disconnect{}, initQPAttr{}, qpAttr{},
			joinMcast{}, getEvent{}, eventResp{}, setOption{},
		},
		Constants: map[string]uint64{
			"RDMA_USER_CM_CMD_CREATE_ID": cmdCreateID, "RDMA_USER_CM_CMD_DESTROY_ID": cmdDestroyID,
			"RDMA_USER_CM_CMD_RESOLVE_ROUTE": cmdResolveRoute, "RDMA_USER_CM_CMD_CONNECT": cmdConnect,
			"RDMA_USER_CM_CMD_LISTEN": cmdListen, "RDMA_USER_CM_CMD_ACCEPT": cmdAccept, "RDMA_USER_CM_CMD_REJECT": cmdReject,
			"RDMA_USER_CM_CMD_DISCONNECT": cmdDisconnect, "RDMA_USER_CM_CMD_INIT_QP_ATTR": cmdInitQPAttr,
			"RDMA_USER_CM_CMD_GET_EVENT": cmdGetEvent, "RDMA_USER_CM_CMD_SET_OPTION": cmdSetOption,
			"RDMA_USER_CM_CMD_MIGRATE_ID": cmdMigrateID, "RDMA_USER_CM_CMD_QUERY": cmdQuery, "RDMA_USER_CM_CMD_BIND": cmdBind,
			"RDMA_USER_CM_CMD_RESOLVE_ADDR": cmdResolveAddr, "RDMA_USER_CM_CMD_JOIN_MCAST": cmdJoin,
			"RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER": joinSendOnly, "RDMA_OPTION_ID_REUSEADDR": optionReuseAddr,
			"RDMA_PS_IB":         portSpaceBase + uint64(driver.ProtocolIB),
			"RDMA_OPTION_ID_TOS": optionTOS, "RDMA_OPTION_ID_AFONLY": optionAFOnly, "RDMA_OPTION_ID_ACK_TIMEOUT": optionACKTimeout,
			"RDMA_PS_TCP": portSpaceBase + uint64(driver.ProtocolTCP), "RDMA_PS_UDP": portSpaceBase + uint64(driver.ProtocolUDP),
		},
	})
}

func TestConstantsMatchLibrdmacm(t *testing.T) {
	layout.Check(t, layout.Spec{
		Headers: []string{"rdma/rdma_cma.h"},
		Constants: map[string]uint64{
			"RDMA_CM_EVENT_ADDR_RESOLVED": eventAddrResolved, "RDMA_CM_EVENT_ADDR_ERROR": eventAddrError,
			"RDMA_CM_EVENT_ROUTE_RESOLVED": eventRouteResolved, "RDMA_CM_EVENT_ROUTE_ERROR": eventRouteError,
			"RDMA_CM_EVENT_CONNECT_REQUEST": eventConnectRequest, "RDMA_CM_EVENT_CONNECT_RESPONSE": eventConnectResponse,
			"RDMA_CM_EVENT_CONNECT_ERROR": eventConnectError, "RDMA_CM_EVENT_UNREACHABLE": eventUnreachable,
			"RDMA_CM_EVENT_REJECTED": eventRejected, "RDMA_CM_EVENT_ESTABLISHED": eventEstablished,
			"RDMA_CM_EVENT_DISCONNECTED": eventDisconnected, "RDMA_CM_EVENT_DEVICE_REMOVAL": eventDeviceRemoval,
			"RDMA_CM_EVENT_MULTICAST_JOIN": eventJoined, "RDMA_CM_EVENT_MULTICAST_ERROR": eventJoinError,
			"RDMA_UDP_QKEY": driver.QKey,
		},
	})
}
