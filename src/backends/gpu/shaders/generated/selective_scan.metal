#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
float sum_of_quad_0(float value_0)
{
    float _S1 = (simd_shuffle_xor((value_0), ushort((1U))));
    float _S2 = value_0 + _S1;
    float _S3 = (simd_shuffle_xor((_S2), ushort((2U))));
    return _S2 + _S3;
}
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
    int row_0;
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
    RowInfo_0 device* rows_0;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Rows_0
{
    float device* data_0;
    long stride_0;
};
struct MatrixStateArgs_0
{
    Batch_0 device* batch_0;
    long offset_0;
    int rows_1;
    int columns_0;
    Rows_0 out_0;
};
struct SelectiveScanArgs_0
{
    MatrixStateArgs_0 state_0;
    int group_0;
    float device* step_bias_0;
    float device* rates_0;
    float device* skip_0;
    Rows_0 values_0;
    Rows_0 b_0;
    Rows_0 c_0;
    Rows_0 step_0;
    Rows_0 gate_0;
};
struct SelectiveScan_0
{
    SelectiveScanArgs_0 device* args_0;
};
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
    array<array<float3, int(128)>, int(8)> threadgroup* staged_0;
};
float device* row_of_0(const Rows_0 thread* rows_2, int row_1)
{
    return rows_2->data_0 + long(row_1) * rows_2->stride_0;
}
float3 SelectiveScan_stage_0(const SelectiveScan_0 thread* this_0, int row_2, int head_0, int index_0)
{
    SelectiveScanArgs_0 device* _S4 = this_0->args_0;
    int _S5 = head_0 / this_0->args_0->group_0;
    int own_0 = _S5 * (&_S4->state_0)->rows_1 + index_0;
    thread Rows_0 _S6 = _S4->b_0;
    float device* _S7 = row_of_0(&_S6, row_2);
    float _S8 = *(_S7 + own_0);
    thread Rows_0 _S9 = _S4->c_0;
    float device* _S10 = row_of_0(&_S9, row_2);
    return float3(_S8, *(_S10 + own_0), 0.0f);
}
float softplus_0(float x_0)
{
    float _S11;
    if(x_0 > 20.0f)
    {
        _S11 = x_0;
    }
    else
    {
        if(x_0 < -8.0f)
        {
            _S11 = exp(x_0);
        }
        else
        {
            _S11 = log(1.0f + exp(x_0));
        }
    }
    return _S11;
}
float sigmoid_0(float x_1)
{
    float _S12;
    if(x_1 < -80.0f)
    {
        _S12 = -80.0f;
    }
    else
    {
        _S12 = x_1;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S12));
}
float silu_0(float x_2)
{
    return x_2 * sigmoid_0(x_2);
}
float SelectiveScan_advance_0(const SelectiveScan_0 thread* this_1, int row_3, int head_1, int feature_0, int token_1, int part_0, array<float, int(32)> thread* state_1, KernelContext_0 thread* kernelContext_0)
{
    SelectiveScanArgs_0 device* _S13 = this_1->args_0;
    thread Rows_0 _S14 = this_1->args_0->values_0;
    float device* _S15 = row_of_0(&_S14, row_3);
    float value_1 = *(_S15 + feature_0);
    thread Rows_0 _S16 = this_1->args_0->step_0;
    float device* _S17 = row_of_0(&_S16, row_3);
    float step_1 = softplus_0(*(_S17 + head_1) + *(this_1->args_0->step_bias_0 + head_1));
    float _S18 = exp(step_1 * *(this_1->args_0->rates_0 + head_1));
    float answer_0 = 0.0f;
    int j_0 = int(0);
    for(;;)
    {
        if(j_0 < int(32))
        {
        }
        else
        {
            break;
        }
        float3 given_0 = (*kernelContext_0->staged_0)[token_1][int(4) * j_0 + part_0];
        float _S19 = fma((*state_1)[j_0], _S18, (*kernelContext_0->staged_0)[token_1][int(4) * j_0 + part_0].x * (step_1 * value_1));
        (*state_1)[j_0] = _S19;
        float _S20 = fma(_S19, given_0.y, answer_0);
        int j_1 = j_0 + int(1);
        answer_0 = _S20;
        j_0 = j_1;
    }
    float device* _S21 = _S13->skip_0 + head_1;
    float _S22 = sum_of_quad_0(answer_0);
    float _S23 = fma(*_S21, value_1, _S22);
    thread Rows_0 _S24 = _S13->gate_0;
    float device* _S25 = row_of_0(&_S24, row_3);
    return _S23 * silu_0(*(_S25 + feature_0));
}
void save_0(const MatrixStateArgs_0 thread* shape_0, ulong slot_2, int feature_1, int part_1, const array<float, int(32)> thread* state_2)
{
    int j_2 = int(0);
    for(;;)
    {
        if(j_2 < int(32))
        {
        }
        else
        {
            break;
        }
        int _S26 = int(4) * j_2;
        int _S27 = shape_0->rows_1;
        if((_S26 + part_1) < (shape_0->rows_1))
        {
            *((float device*)(slot_2 + ulong(shape_0->offset_0)) + (feature_1 * _S27 + _S26 + part_1)) = (*state_2)[j_2];
        }
        j_2 = j_2 + int(1);
    }
    return;
}
void run_recurrence_0(const SelectiveScan_0 thread* rule_0, const MatrixStateArgs_0 thread* shape_1, int3 block_0, int thread_0, KernelContext_0 thread* kernelContext_1)
{
    bool _S28;
    int _S29 = block_0.x;
    if(_S29 >= ((&shape_1->batch_0->spans_0)->count_0))
    {
        return;
    }
    SpanInfo_0 span_0 = *((&shape_1->batch_0->spans_0)->at_0 + _S29);
    int column_0 = block_0.z * int(32) + thread_0 / int(4);
    bool exists_0 = column_0 < (shape_1->columns_0);
    int _S30 = block_0.y;
    int feature_2 = _S30 * shape_1->columns_0 + column_0;
    int part_2 = thread_0 % int(4);
    thread array<float, int(32)> state_3;
    int j_3 = int(0);
    for(;;)
    {
        if(j_3 < int(32))
        {
        }
        else
        {
            break;
        }
        if(exists_0)
        {
            _S28 = (int(4) * j_3 + part_2) < (shape_1->rows_1);
        }
        else
        {
            _S28 = false;
        }
        bool kept_0;
        if(_S28)
        {
            kept_0 = (span_0.position_1) > int(0);
        }
        else
        {
            kept_0 = false;
        }
        float _S31;
        if(kept_0)
        {
            _S31 = *((float device*)(span_0.slot_1 + ulong(shape_1->offset_0)) + (feature_2 * shape_1->rows_1 + int(4) * j_3 + part_2));
        }
        else
        {
            _S31 = 0.0f;
        }
        state_3[j_3] = _S31;
        j_3 = j_3 + int(1);
    }
    int first_1 = int(0);
    int snapshot_0 = int(0);
    for(;;)
    {
        if(first_1 < (span_0.tokens_1))
        {
        }
        else
        {
            break;
        }
        int _S32 = min(span_0.tokens_1 - first_1, int(8));
        threadgroup_barrier(mem_flags::mem_threadgroup);
        int t_0 = int(0);
        for(;;)
        {
            if(t_0 < _S32)
            {
            }
            else
            {
                break;
            }
            float3 _S33;
            if(thread_0 < (shape_1->rows_1))
            {
                float3 _S34 = SelectiveScan_stage_0(rule_0, span_0.first_row_0 + first_1 + t_0, _S30, thread_0);
                _S33 = _S34;
            }
            else
            {
                _S33 = float3(int3(int(0)) );
            }
            (*kernelContext_1->staged_0)[t_0][thread_0] = _S33;
            t_0 = t_0 + int(1);
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
        int t_1 = int(0);
        for(;;)
        {
            if(exists_0)
            {
                j_3 = _S32;
            }
            else
            {
                j_3 = int(0);
            }
            if(t_1 < j_3)
            {
            }
            else
            {
                break;
            }
            int row_4 = span_0.first_row_0 + first_1 + t_1;
            float _S35 = SelectiveScan_advance_0(rule_0, row_4, _S30, feature_2, t_1, part_2, &state_3, kernelContext_1);
            if(part_2 == int(0))
            {
                float device* _S36 = row_of_0(&shape_1->out_0, row_4);
                *(_S36 + feature_2) = _S35;
            }
            int snapshot_1 = snapshot_0;
            for(;;)
            {
                if(snapshot_1 < (span_0.snapshot_count_0))
                {
                    _S28 = ((span_0.snapshots_0 + snapshot_1)->tokens_0) == (first_1 + t_1 + int(1));
                }
                else
                {
                    _S28 = false;
                }
                if(_S28)
                {
                }
                else
                {
                    break;
                }
                ulong _S37 = (span_0.snapshots_0 + snapshot_1)->slot_0;
                thread array<float, int(32)> _S38 = state_3;
                save_0(shape_1, _S37, feature_2, part_2, &_S38);
                snapshot_1 = snapshot_1 + int(1);
            }
            t_1 = t_1 + int(1);
            snapshot_0 = snapshot_1;
        }
        first_1 = first_1 + int(8);
    }
    if(exists_0)
    {
        thread array<float, int(32)> _S39 = state_3;
        save_0(shape_1, span_0.slot_1, feature_2, part_2, &_S39);
    }
    return;
}
SelectiveScan_0 SelectiveScan_x24init_0(SelectiveScanArgs_0 device* args_1)
{
    thread SelectiveScan_0 _S40;
    (&_S40)->args_0 = args_1;
    return _S40;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_1 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_2;
    (&kernelContext_2)->constants_0 = constants_1;
    threadgroup array<array<float3, int(128)>, int(8)> staged_1;
    (&kernelContext_2)->staged_0 = &staged_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 128U + sv_groupthreadid_0[int(0)];
    int3 block_2 = int3(block_1);
    SelectiveScan_0 rule_1 = SelectiveScan_x24init_0((SelectiveScanArgs_0 device*)constants_1->arguments_0);
    MatrixStateArgs_0 _S41 = rule_1.args_0->state_0;
    thread SelectiveScan_0 _S42 = rule_1;
    thread MatrixStateArgs_0 _S43 = _S41;
    run_recurrence_0(&_S42, &_S43, block_2, sv_groupindex_0, &kernelContext_2);
    return;
}
