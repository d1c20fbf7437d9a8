#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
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
    uint _S1;
    uint _S2;
    array<float, int(64)> threadgroup* of_subgroup_0;
    array<float, int(32)> threadgroup* scores_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S3 = numbers_0 != nullptr;
    float device* _S4;
    if(_S3)
    {
        _S4 = numbers_0 + index_0;
    }
    else
    {
        _S4 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S4;
    float _S5;
    if(_S3)
    {
        _S5 = number_0;
    }
    else
    {
        _S5 = absent_0;
    }
    return _S5;
}
struct Scaling_0
{
    float device* weight_0;
    float device* bias_0;
    int first_weight_0;
    float mean_0;
    float factor_0;
};
struct PlainRow_0
{
    float device* data_0;
};
struct NormArgs_0
{
    bool present_0;
    bool center_0;
    float epsilon_0;
    float device* weight_1;
    float device* bias_1;
    bool per_run_0;
};
struct Team_0
{
    int rank_0;
    int size_0;
};
Scaling_0 Scaling_x24init_0(float device* weight_2, float device* bias_2, int first_weight_1, float mean_1, float factor_1)
{
    thread Scaling_0 _S6;
    (&_S6)->weight_0 = weight_2;
    (&_S6)->bias_0 = bias_2;
    (&_S6)->first_weight_0 = first_weight_1;
    (&_S6)->mean_0 = mean_1;
    (&_S6)->factor_0 = factor_1;
    return _S6;
}
float PlainRow_at_0(const PlainRow_0 thread* this_0, int index_1)
{
    return *(this_0->data_0 + index_1);
}
int Team_share_0(const Team_0 thread* this_1, float value_0, KernelContext_0 thread* kernelContext_1)
{
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if((kernelContext_1->_S1) == 0U)
    {
        uint _S7 = uint(this_1->rank_0) / kernelContext_1->_S2;
        (*kernelContext_1->of_subgroup_0)[_S7] = value_0;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint _S8 = uint(this_1->size_0) / kernelContext_1->_S2;
    return int(_S8);
}
float Team_sum_0(const Team_0 thread* this_2, float value_1, KernelContext_0 thread* kernelContext_2)
{
    float _S9 = simd_sum(value_1);
    int _S10 = Team_share_0(this_2, _S9, kernelContext_2);
    int i_0 = _S10 - int(1);
    float total_0 = 0.0f;
    for(;;)
    {
        if(i_0 >= int(0))
        {
        }
        else
        {
            break;
        }
        float total_1 = total_0 + (*kernelContext_2->of_subgroup_0)[i_0];
        i_0 = i_0 - int(1);
        total_0 = total_1;
    }
    return total_0;
}
Scaling_0 scaling_of_0(const PlainRow_0 thread* row_0, int width_0, const NormArgs_0 thread* norm_0, const Team_0 thread* team_0, int run_0, KernelContext_0 thread* kernelContext_3)
{
    thread Scaling_0 scaling_0;
    float device* _S11 = norm_0->weight_1;
    float device* _S12 = norm_0->bias_1;
    int i_1;
    if(norm_0->per_run_0)
    {
        i_1 = run_0 * width_0;
    }
    else
    {
        i_1 = int(0);
    }
    Scaling_0 _S13 = Scaling_x24init_0(_S11, _S12, i_1, 0.0f, 1.0f);
    scaling_0 = _S13;
    if(!norm_0->present_0)
    {
        return scaling_0;
    }
    if(norm_0->center_0)
    {
        i_1 = team_0->rank_0;
        for(;;)
        {
            if(i_1 < width_0)
            {
            }
            else
            {
                break;
            }
            float _S14 = PlainRow_at_0(row_0, i_1);
            (&scaling_0)->mean_0 = (&scaling_0)->mean_0 + _S14;
            i_1 = i_1 + team_0->size_0;
        }
        float _S15 = Team_sum_0(team_0, (&scaling_0)->mean_0, kernelContext_3);
        (&scaling_0)->mean_0 = _S15 / float(width_0);
    }
    float squares_0 = 0.0f;
    i_1 = team_0->rank_0;
    for(;;)
    {
        if(i_1 < width_0)
        {
        }
        else
        {
            break;
        }
        float _S16 = PlainRow_at_0(row_0, i_1);
        float x_0 = _S16 - (&scaling_0)->mean_0;
        float _S17 = fma(x_0, x_0, squares_0);
        int i_2 = i_1 + team_0->size_0;
        squares_0 = _S17;
        i_1 = i_2;
    }
    float _S18 = Team_sum_0(team_0, squares_0, kernelContext_3);
    (&scaling_0)->factor_0 = rsqrt(_S18 / float(width_0) + norm_0->epsilon_0);
    return scaling_0;
}
Team_0 Team_x24init_0(int rank_1, int size_1)
{
    thread Team_0 _S19;
    (&_S19)->rank_0 = rank_1;
    (&_S19)->size_0 = size_1;
    return _S19;
}
struct Rows_0
{
    float device* data_1;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_1)
{
    return rows_0->data_1 + long(row_1) * rows_0->stride_0;
}
PlainRow_0 PlainRow_x24init_0(float device* data_2)
{
    thread PlainRow_0 _S20;
    (&_S20)->data_0 = data_2;
    return _S20;
}
float Scaling_of_0(const Scaling_0 thread* this_3, float x_1, int index_2, KernelContext_0 thread* kernelContext_4)
{
    float _S21 = (x_1 - this_3->mean_0) * this_3->factor_0;
    int _S22 = this_3->first_weight_0 + index_2;
    float _S23 = or_else_0(this_3->weight_0, _S22, 1.0f, kernelContext_4);
    float _S24 = _S21 * _S23;
    float _S25 = or_else_0(this_3->bias_0, _S22, 0.0f, kernelContext_4);
    return _S24 + _S25;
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
    int row_2;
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
struct BlendArgs_0
{
    Batch_0 device* batch_0;
    array<Rows_0, int(32)> candidates_0;
    int count_3;
    int width_1;
    NormArgs_0 norm_1;
    Rows_0 out_0;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], uint _builtinWaveLaneIndex_0 [[thread_index_in_simdgroup]], uint _builtinWaveLaneCount_0 [[threads_per_simdgroup]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    float score_0;
    int i_3;
    thread KernelContext_0 kernelContext_5;
    (&kernelContext_5)->constants_0 = constants_1;
    threadgroup array<float, int(64)> of_subgroup_1;
    (&kernelContext_5)->of_subgroup_0 = &of_subgroup_1;
    threadgroup array<float, int(32)> scores_1;
    (&kernelContext_5)->scores_0 = &scores_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    int3 block_1 = int3(block_0);
    (&kernelContext_5)->_S1 = _builtinWaveLaneIndex_0;
    (&kernelContext_5)->_S2 = _builtinWaveLaneCount_0;
    BlendArgs_0 device* args_0 = (BlendArgs_0 device*)constants_1->arguments_0;
    int _S26 = block_1.x;
    if(_S26 >= (args_0->batch_0->count_2))
    {
        return;
    }
    Team_0 _S27 = Team_x24init_0(sv_groupindex_0, int(256));
    float largest_0 = -3.00000000549775576e+38f;
    int c_0 = int(0);
    for(;;)
    {
        if(c_0 < (args_0->count_3))
        {
        }
        else
        {
            break;
        }
        thread Rows_0 _S28 = args_0->candidates_0[c_0];
        float device* _S29 = row_of_0(&_S28, _S26);
        PlainRow_0 row_3 = PlainRow_x24init_0(_S29);
        int _S30 = args_0->width_1;
        NormArgs_0 _S31 = args_0->norm_1;
        thread PlainRow_0 _S32 = row_3;
        thread NormArgs_0 _S33 = _S31;
        thread Team_0 _S34 = _S27;
        Scaling_0 _S35 = scaling_of_0(&_S32, _S30, &_S33, &_S34, int(0), &kernelContext_5);
        i_3 = sv_groupindex_0;
        score_0 = 0.0f;
        for(;;)
        {
            if(i_3 < (args_0->width_1))
            {
            }
            else
            {
                break;
            }
            thread PlainRow_0 _S36 = row_3;
            float _S37 = PlainRow_at_0(&_S36, i_3);
            thread Scaling_0 _S38 = _S35;
            float _S39 = Scaling_of_0(&_S38, _S37, i_3, &kernelContext_5);
            float score_1 = score_0 + _S39;
            i_3 = i_3 + int(256);
            score_0 = score_1;
        }
        thread Team_0 _S40 = _S27;
        float _S41 = Team_sum_0(&_S40, score_0, &kernelContext_5);
        float _S42 = max(largest_0, _S41);
        if(sv_groupindex_0 == int(0))
        {
            (*(&kernelContext_5)->scores_0)[c_0] = _S41;
        }
        int c_1 = c_0 + int(1);
        largest_0 = _S42;
        c_0 = c_1;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    i_3 = sv_groupindex_0;
    for(;;)
    {
        if(i_3 < (args_0->width_1))
        {
        }
        else
        {
            break;
        }
        score_0 = 0.0f;
        c_0 = int(0);
        float total_2 = 0.0f;
        for(;;)
        {
            if(c_0 < (args_0->count_3))
            {
            }
            else
            {
                break;
            }
            float weight_3 = exp((*(&kernelContext_5)->scores_0)[c_0] - largest_0);
            float total_3 = total_2 + weight_3;
            thread Rows_0 _S43 = args_0->candidates_0[c_0];
            float device* _S44 = row_of_0(&_S43, _S26);
            float _S45 = fma(weight_3, *(_S44 + i_3), score_0);
            int c_2 = c_0 + int(1);
            score_0 = _S45;
            c_0 = c_2;
            total_2 = total_3;
        }
        thread Rows_0 _S46 = args_0->out_0;
        float device* _S47 = row_of_0(&_S46, _S26);
        *(_S47 + i_3) = score_0 / total_2;
        i_3 = i_3 + int(256);
    }
    return;
}
