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
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S4 = numbers_0 != nullptr;
    float device* _S5;
    if(_S4)
    {
        _S5 = numbers_0 + index_0;
    }
    else
    {
        _S5 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S5;
    float _S6;
    if(_S4)
    {
        _S6 = number_0;
    }
    else
    {
        _S6 = absent_0;
    }
    return _S6;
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
struct DeltaRuleArgs_0
{
    MatrixStateArgs_0 state_0;
    int key_heads_0;
    int group_0;
    bool gate_per_feature_0;
    bool has_floor_0;
    float floor_0;
    float device* gate_bias_0;
    float device* rates_0;
    Rows_0 queries_0;
    Rows_0 keys_0;
    Rows_0 values_0;
    Rows_0 beta_0;
    Rows_0 gate_0;
};
struct DeltaRule_0
{
    DeltaRuleArgs_0 device* args_0;
};
float device* row_of_0(const Rows_0 thread* rows_2, int row_1)
{
    return rows_2->data_0 + long(row_1) * rows_2->stride_0;
}
float sigmoid_0(float x_0)
{
    float _S7;
    if(x_0 < -80.0f)
    {
        _S7 = -80.0f;
    }
    else
    {
        _S7 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S7));
}
float softplus_0(float x_1)
{
    float _S8;
    if(x_1 > 20.0f)
    {
        _S8 = x_1;
    }
    else
    {
        if(x_1 < -8.0f)
        {
            _S8 = exp(x_1);
        }
        else
        {
            _S8 = log(1.0f + exp(x_1));
        }
    }
    return _S8;
}
float3 DeltaRule_stage_0(const DeltaRule_0 thread* this_0, int row_2, int head_0, int index_1, KernelContext_0 thread* kernelContext_1)
{
    DeltaRuleArgs_0 device* _S9 = this_0->args_0;
    int width_0 = (&this_0->args_0->state_0)->rows_1;
    int _S10 = head_0 / this_0->args_0->group_0;
    int _S11 = _S10 % _S9->key_heads_0;
    int own_0 = _S11 * width_0 + index_1;
    int gate_index_0;
    if(_S9->gate_per_feature_0)
    {
        gate_index_0 = head_0 * width_0 + index_1;
    }
    else
    {
        gate_index_0 = head_0;
    }
    thread Rows_0 _S12 = _S9->gate_0;
    float device* _S13 = row_of_0(&_S12, row_2);
    float _S14 = *(_S13 + gate_index_0);
    float _S15 = or_else_0(_S9->gate_bias_0, gate_index_0, 0.0f, kernelContext_1);
    float gate_1 = _S14 + _S15;
    float rate_0 = *(_S9->rates_0 + head_0);
    thread Rows_0 _S16 = _S9->queries_0;
    float device* _S17 = row_of_0(&_S16, row_2);
    float _S18 = *(_S17 + own_0);
    thread Rows_0 _S19 = _S9->keys_0;
    float device* _S20 = row_of_0(&_S19, row_2);
    float _S21 = *(_S20 + own_0);
    float _S22;
    if(_S9->has_floor_0)
    {
        _S22 = _S9->floor_0 * sigmoid_0(- rate_0 * gate_1);
    }
    else
    {
        _S22 = rate_0 * softplus_0(gate_1);
    }
    return float3(_S18, _S21, exp(_S22));
}
float DeltaRule_advance_0(const DeltaRule_0 thread* this_1, int row_3, int head_1, int feature_0, int token_1, int part_0, array<float, int(32)> thread* state_1, KernelContext_0 thread* kernelContext_2)
{
    float3 _S23 = float3(int3(int(0)) );
    float2 recalled_0 = float2(int2(int(0)) );
    float3 products_0 = _S23;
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
        float3 given_0 = (*kernelContext_2->staged_0)[token_1][int(4) * j_0 + part_0];
        float _S24 = (*state_1)[j_0] * (*kernelContext_2->staged_0)[token_1][int(4) * j_0 + part_0].z;
        (*state_1)[j_0] = _S24;
        float2 _S25 = fma(float2(_S24) , given_0.xy, recalled_0);
        float3 _S26 = fma(given_0.xyx, given_0.xyy, products_0);
        int j_1 = j_0 + int(1);
        recalled_0 = _S25;
        products_0 = _S26;
        j_0 = j_1;
    }
    float _S27 = sum_of_quad_0(products_0.x);
    float _S28 = sum_of_quad_0(products_0.y);
    float2 units_0 = rsqrt(float2(_S27, _S28) + float2(9.99999997475242708e-07f) );
    DeltaRuleArgs_0 device* _S29 = this_1->args_0;
    thread Rows_0 _S30 = this_1->args_0->beta_0;
    float device* _S31 = row_of_0(&_S30, row_3);
    float _S32 = units_0.y;
    float _S33 = sigmoid_0(*(_S31 + head_1)) * _S32;
    thread Rows_0 _S34 = this_1->args_0->values_0;
    float device* _S35 = row_of_0(&_S34, row_3);
    float device* _S36 = _S35 + feature_0;
    float _S37 = sum_of_quad_0(recalled_0.y);
    float change_0 = _S33 * (*_S36 - _S37 * _S32);
    j_0 = int(0);
    for(;;)
    {
        if(j_0 < int(32))
        {
        }
        else
        {
            break;
        }
        (*state_1)[j_0] = fma((*kernelContext_2->staged_0)[token_1][int(4) * j_0 + part_0].y, change_0, (*state_1)[j_0]);
        j_0 = j_0 + int(1);
    }
    float _S38 = sum_of_quad_0(fma(change_0, products_0.z, recalled_0.x));
    return _S38 * units_0.x * rsqrt(float((&_S29->state_0)->rows_1));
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
        int _S39 = int(4) * j_2;
        int _S40 = shape_0->rows_1;
        if((_S39 + part_1) < (shape_0->rows_1))
        {
            *((float device*)(slot_2 + ulong(shape_0->offset_0)) + (feature_1 * _S40 + _S39 + part_1)) = (*state_2)[j_2];
        }
        j_2 = j_2 + int(1);
    }
    return;
}
void run_recurrence_0(const DeltaRule_0 thread* rule_0, const MatrixStateArgs_0 thread* shape_1, int3 block_0, int thread_0, KernelContext_0 thread* kernelContext_3)
{
    bool _S41;
    int _S42 = block_0.x;
    if(_S42 >= ((&shape_1->batch_0->spans_0)->count_0))
    {
        return;
    }
    SpanInfo_0 span_0 = *((&shape_1->batch_0->spans_0)->at_0 + _S42);
    int column_0 = block_0.z * int(32) + thread_0 / int(4);
    bool exists_0 = column_0 < (shape_1->columns_0);
    int _S43 = block_0.y;
    int feature_2 = _S43 * shape_1->columns_0 + column_0;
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
            _S41 = (int(4) * j_3 + part_2) < (shape_1->rows_1);
        }
        else
        {
            _S41 = false;
        }
        bool kept_0;
        if(_S41)
        {
            kept_0 = (span_0.position_1) > int(0);
        }
        else
        {
            kept_0 = false;
        }
        float _S44;
        if(kept_0)
        {
            _S44 = *((float device*)(span_0.slot_1 + ulong(shape_1->offset_0)) + (feature_2 * shape_1->rows_1 + int(4) * j_3 + part_2));
        }
        else
        {
            _S44 = 0.0f;
        }
        state_3[j_3] = _S44;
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
        int _S45 = min(span_0.tokens_1 - first_1, int(8));
        threadgroup_barrier(mem_flags::mem_threadgroup);
        int t_0 = int(0);
        for(;;)
        {
            if(t_0 < _S45)
            {
            }
            else
            {
                break;
            }
            float3 _S46;
            if(thread_0 < (shape_1->rows_1))
            {
                float3 _S47 = DeltaRule_stage_0(rule_0, span_0.first_row_0 + first_1 + t_0, _S43, thread_0, kernelContext_3);
                _S46 = _S47;
            }
            else
            {
                _S46 = float3(int3(int(0)) );
            }
            (*kernelContext_3->staged_0)[t_0][thread_0] = _S46;
            t_0 = t_0 + int(1);
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
        int t_1 = int(0);
        for(;;)
        {
            if(exists_0)
            {
                j_3 = _S45;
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
            float _S48 = DeltaRule_advance_0(rule_0, row_4, _S43, feature_2, t_1, part_2, &state_3, kernelContext_3);
            if(part_2 == int(0))
            {
                float device* _S49 = row_of_0(&shape_1->out_0, row_4);
                *(_S49 + feature_2) = _S48;
            }
            int snapshot_1 = snapshot_0;
            for(;;)
            {
                if(snapshot_1 < (span_0.snapshot_count_0))
                {
                    _S41 = ((span_0.snapshots_0 + snapshot_1)->tokens_0) == (first_1 + t_1 + int(1));
                }
                else
                {
                    _S41 = false;
                }
                if(_S41)
                {
                }
                else
                {
                    break;
                }
                ulong _S50 = (span_0.snapshots_0 + snapshot_1)->slot_0;
                thread array<float, int(32)> _S51 = state_3;
                save_0(shape_1, _S50, feature_2, part_2, &_S51);
                snapshot_1 = snapshot_1 + int(1);
            }
            t_1 = t_1 + int(1);
            snapshot_0 = snapshot_1;
        }
        first_1 = first_1 + int(8);
    }
    if(exists_0)
    {
        thread array<float, int(32)> _S52 = state_3;
        save_0(shape_1, span_0.slot_1, feature_2, part_2, &_S52);
    }
    return;
}
DeltaRule_0 DeltaRule_x24init_0(DeltaRuleArgs_0 device* args_1)
{
    thread DeltaRule_0 _S53;
    (&_S53)->args_0 = args_1;
    return _S53;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_1 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_4;
    (&kernelContext_4)->constants_0 = constants_1;
    threadgroup array<array<float3, int(128)>, int(8)> staged_1;
    (&kernelContext_4)->staged_0 = &staged_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 128U + sv_groupthreadid_0[int(0)];
    int3 block_2 = int3(block_1);
    DeltaRule_0 rule_1 = DeltaRule_x24init_0((DeltaRuleArgs_0 device*)constants_1->arguments_0);
    MatrixStateArgs_0 _S54 = rule_1.args_0->state_0;
    thread DeltaRule_0 _S55 = rule_1;
    thread MatrixStateArgs_0 _S56 = _S54;
    run_recurrence_0(&_S55, &_S56, block_2, sv_groupindex_0, &kernelContext_4);
    return;
}
