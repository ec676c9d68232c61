//go:build ctools && linux

package command

import (
	"testing"

	"github.com/verbena/verbena/internal/kernel/uverbs/layout"
)

func TestLayoutsMatchTheKernelHeaders(t *testing.T) {
	layout.Check(t, layout.Spec{
		Headers: []string{"rdma/mlx5-abi.h", "rdma/mlx5_user_ioctl_cmds.h", "rdma/mlx5_user_ioctl_verbs.h"},
		Structs: []any{Context{}, ContextResp{}, PDResp{}, CQ{}, CQResp{}, ResizeCQ{}, SRQ{}, SRQResp{}, QP{}, QPResp{}, AHResp{}},
		Constants: map[string]uint64{
			"RDMA_DRIVER_MLX5":                       DriverID,
			"MLX5_IB_UVERBS_ABI_VERSION":             ABIVersion,
			"MLX5_LIB_CAP_4K_UAR":                    LibCap4KUAR,
			"MLX5_LIB_CAP_DYN_UAR":                   LibCapDynamicUAR,
			"MLX5_IB_OBJECT_UAR":                     ObjectUAR,
			"MLX5_IB_METHOD_UAR_OBJ_ALLOC":           MethodAllocUAR,
			"MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE":      AttrUARHandle,
			"MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE":        AttrUARType,
			"MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET": AttrUARMmapOffset,
			"MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH": AttrUARMmapLength,
			"MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID":     AttrUARPageID,
			"MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF":         UARBlueFlame,
			"MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC":         UARUncached,
			"MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX": CQFlagUARPageIndex,
			"MLX5_QP_FLAG_UAR_PAGE_INDEX":            QPFlagUARPageIndex,
		},
	})
}
