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
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_0;
    int source_0;
    int token_0;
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
struct ExpertTile_0
{
    int expert_0;
    int first_1;
};
struct ExpertLists_0
{
    int device* counts_0;
    int device* pairs_0;
    ExpertTile_0 device* tiles_0;
    int experts_0;
    int capacity_0;
};
struct MixArgs_0
{
    Batch_0 device* batch_0;
    ExpertLists_0 lists_0;
    int chosen_0;
    int width_0;
    float device* weights_0;
    Rows_0 products_0;
    bool add_0;
    Rows_0 out_0;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], Constants_0 constant* constants_0 [[buffer(0)]])
{
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    int3 block_1 = int3(block_0);
    MixArgs_0 device* args_0 = (MixArgs_0 device*)constants_0->arguments_0;
    int _S1 = block_1.x;
    bool _S2;
    if(_S1 == int(0))
    {
        _S2 = (block_1.y) == int(0);
    }
    else
    {
        _S2 = false;
    }
    int pair_0;
    if(_S2)
    {
        pair_0 = sv_groupindex_0;
        for(;;)
        {
            if(pair_0 <= ((&args_0->lists_0)->experts_0))
            {
            }
            else
            {
                break;
            }
            *((&args_0->lists_0)->counts_0 + pair_0) = int(0);
            pair_0 = pair_0 + int(256);
        }
    }
    int column_0 = block_1.y * int(256) + sv_groupindex_0;
    if(_S1 >= (args_0->batch_0->count_2))
    {
        _S2 = true;
    }
    else
    {
        _S2 = column_0 >= (args_0->width_0);
    }
    if(_S2)
    {
        return;
    }
    int _S3 = _S1 * args_0->chosen_0;
    float sum_0 = 0.0f;
    pair_0 = _S3;
    for(;;)
    {
        if(pair_0 < ((_S1 + int(1)) * args_0->chosen_0))
        {
        }
        else
        {
            break;
        }
        float _S4 = *(args_0->weights_0 + pair_0);
        thread Rows_0 _S5 = args_0->products_0;
        float device* _S6 = row_of_0(&_S5, pair_0);
        float _S7 = fma(_S4, *(_S6 + column_0), sum_0);
        int pair_1 = pair_0 + int(1);
        sum_0 = _S7;
        pair_0 = pair_1;
    }
    thread Rows_0 _S8 = args_0->out_0;
    float device* _S9 = row_of_0(&_S8, _S1);
    float device* place_0 = _S9 + column_0;
    if(args_0->add_0)
    {
        sum_0 = *place_0 + sum_0;
    }
    *place_0 = sum_0;
    return;
}
