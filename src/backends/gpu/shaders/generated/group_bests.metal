#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
struct Rows_0
{
    float device* data_0;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_0)
{
    return rows_0->data_0 + long(row_0) * rows_0->stride_0;
}
int size_bits_0(float x_0)
{
    return (as_type<int>((x_0))) & int(2147483647);
}
bool is_finite_0(float x_1)
{
    return (size_bits_0(x_1)) < int(2139095040);
}
ulong rank_of_0(float logit_0, int token_0)
{
    if(!is_finite_0(logit_0))
    {
        return 18446744073709551615ULL;
    }
    uint bits_0;
    if((size_bits_0(logit_0)) == int(0))
    {
        bits_0 = 0U;
    }
    else
    {
        bits_0 = (as_type<uint>((logit_0)));
    }
    if((bits_0 >> 31U) != 0U)
    {
        bits_0 = ~bits_0;
    }
    else
    {
        bits_0 = bits_0 | 2147483648U;
    }
    return (ulong(bits_0) << 32U) | ulong(~uint(token_0));
}
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<ulong, int(64)> threadgroup* bests_0;
};
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_0;
    int source_0;
    int token_1;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_1;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_1;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_1;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Likely_0
{
    float logit_1;
    int token_2;
};
struct TopKArgs_0
{
    Batch_0 device* batch_0;
    Rows_0 logits_0;
    int vocabulary_0;
    int group_size_0;
    ulong device* group_bests_0;
    Likely_0 device* out_0;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_0;
    (&kernelContext_0)->constants_0 = constants_1;
    threadgroup array<ulong, int(64)> bests_1;
    (&kernelContext_0)->bests_0 = &bests_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 64U + sv_groupthreadid_0[int(0)];
    int3 block_1 = int3(block_0);
    TopKArgs_0 device* args_0 = (TopKArgs_0 device*)constants_1->arguments_0;
    int _S1 = block_1.x;
    if(_S1 >= (args_0->batch_0->count_2))
    {
        return;
    }
    int _S2 = block_1.y;
    int _S3 = min((_S2 + int(1)) * args_0->group_size_0, args_0->vocabulary_0);
    int _S4 = _S2 * args_0->group_size_0 + sv_groupindex_0;
    ulong best_0 = ulong(_S2);
    int token_3 = _S4;
    for(;;)
    {
        if(token_3 < _S3)
        {
        }
        else
        {
            break;
        }
        thread Rows_0 _S5 = args_0->logits_0;
        float device* _S6 = row_of_0(&_S5, _S1);
        ulong _S7 = max(best_0, rank_of_0(*(_S6 + token_3), token_3));
        int token_4 = token_3 + int(64);
        best_0 = _S7;
        token_3 = token_4;
    }
    (*(&kernelContext_0)->bests_0)[sv_groupindex_0] = best_0;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if(sv_groupindex_0 != int(0))
    {
        return;
    }
    int i_0 = int(1);
    for(;;)
    {
        if(i_0 < int(64))
        {
        }
        else
        {
            break;
        }
        ulong _S8 = max(best_0, (*(&kernelContext_0)->bests_0)[i_0]);
        int i_1 = i_0 + int(1);
        best_0 = _S8;
        i_0 = i_1;
    }
    *(args_0->group_bests_0 + (_S1 * int(256) + _S2)) = best_0;
    return;
}
