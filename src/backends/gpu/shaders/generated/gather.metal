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
struct GatherArgs_0
{
    Batch_0 device* wanted_0;
    Rows_0 rows_2;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], Constants_0 constant* constants_0 [[buffer(0)]])
{
    GatherArgs_0 device* args_0 = (GatherArgs_0 device*)constants_0->arguments_0;
    int column_0 = int3(block_0).x * int(256) + ((sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)]);
    if(long(column_0) >= ((&args_0->rows_2)->stride_0))
    {
        return;
    }
    int row_2 = int(0);
    for(;;)
    {
        if(row_2 < (args_0->wanted_0->count_2))
        {
        }
        else
        {
            break;
        }
        thread Rows_0 _S1 = args_0->rows_2;
        float device* _S2 = row_of_0(&_S1, row_2);
        float device* _S3 = _S2 + column_0;
        int _S4 = (args_0->wanted_0->rows_1 + row_2)->source_0;
        thread Rows_0 _S5 = args_0->rows_2;
        float device* _S6 = row_of_0(&_S5, _S4);
        *_S3 = *(_S6 + column_0);
        row_2 = row_2 + int(1);
    }
    return;
}
