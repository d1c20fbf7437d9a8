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
    thread PlainRow_0 _S19;
    (&_S19)->data_0 = data_2;
    return _S19;
}
Team_0 Team_x24init_0(int rank_1, int size_1)
{
    thread Team_0 _S20;
    (&_S20)->rank_0 = rank_1;
    (&_S20)->size_0 = size_1;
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
float sigmoid_0(float x_2)
{
    float _S26;
    if(x_2 < -80.0f)
    {
        _S26 = -80.0f;
    }
    else
    {
        _S26 = x_2;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S26));
}
float silu_0(float x_3)
{
    return x_3 * sigmoid_0(x_3);
}
float soft_cap_0(float x_4, float limit_0)
{
    return limit_0 * (2.0f * sigmoid_0(2.0f * x_4 / limit_0) - 1.0f);
}
float normal_share_below_0(float x_5)
{
    float t_0 = 1.0f / (1.0f + 0.23164187371730804f * abs(x_5));
    float tail_0 = 0.5f * (t_0 * (0.25482958555221558f + t_0 * (-0.2844967246055603f + t_0 * (1.42141377925872803f + t_0 * (-1.45315206050872803f + t_0 * 1.06140542030334473f))))) * exp(-0.5f * x_5 * x_5);
    float _S27;
    if(x_5 < 0.0f)
    {
        _S27 = tail_0;
    }
    else
    {
        _S27 = 1.0f - tail_0;
    }
    return _S27;
}
float softplus_0(float x_6)
{
    float _S28;
    if(x_6 > 20.0f)
    {
        _S28 = x_6;
    }
    else
    {
        if(x_6 < -8.0f)
        {
            _S28 = exp(x_6);
        }
        else
        {
            _S28 = log(1.0f + exp(x_6));
        }
    }
    return _S28;
}
float at_most_0(float x_7, float limit_1)
{
    float _S29;
    if(x_7 > limit_1)
    {
        _S29 = limit_1;
    }
    else
    {
        _S29 = x_7;
    }
    return _S29;
}
float clamped_0(float x_8, float limit_2)
{
    return - at_most_0(- at_most_0(x_8, limit_2), limit_2);
}
struct ActivationArgs_0
{
    int kind_0;
    float limit_3;
};
float activate_0(float x_9, const ActivationArgs_0 thread* activation_0)
{
    float _S30 = activation_0->limit_3;
    switch(activation_0->kind_0)
    {
    case int(1):
        {
            return silu_0(x_9);
        }
    case int(2):
        {
            return x_9 * sigmoid_0(x_9 * (x_9 * x_9 * 0.07135481387376785f + 1.59576916694641113f));
        }
    case int(3):
        {
            return sigmoid_0(x_9);
        }
    case int(4):
        {
            return soft_cap_0(x_9, _S30);
        }
    case int(5):
        {
            return soft_cap_0(x_9, _S30) * sigmoid_0(x_9);
        }
    case int(6):
        {
            return x_9 * normal_share_below_0(x_9);
        }
    case int(7):
        {
            float _S31;
            if(x_9 < 0.0f)
            {
                _S31 = 0.0f;
            }
            else
            {
                _S31 = x_9 * x_9;
            }
            return _S31;
        }
    case int(8):
        {
            return softplus_0(x_9);
        }
    case int(9):
        {
            return clamped_0(x_9, _S30);
        }
    case int(10):
        {
            return silu_0(at_most_0(x_9, _S30));
        }
    case int(11):
        {
            float _S32 = at_most_0(x_9, _S30);
            return _S32 * sigmoid_0(1.70200002193450928f * _S32);
        }
    case int(12):
        {
            return clamped_0(x_9, _S30) + 1.0f;
        }
    default:
        {
            return x_9;
        }
    }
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
struct ElementwiseArgs_0
{
    Batch_0 device* batch_0;
    Rows_0 in_0;
    int width_1;
    NormArgs_0 norm_1;
    Rows_0 gate_0;
    int gate_run_0;
    ActivationArgs_0 gate_activation_0;
    Rows_0 plus_0;
    float scale_0;
    Rows_0 out_0;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], uint _builtinWaveLaneIndex_0 [[thread_index_in_simdgroup]], uint _builtinWaveLaneCount_0 [[threads_per_simdgroup]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_5;
    (&kernelContext_5)->constants_0 = constants_1;
    threadgroup array<float, int(64)> of_subgroup_1;
    (&kernelContext_5)->of_subgroup_0 = &of_subgroup_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    int3 block_1 = int3(block_0);
    (&kernelContext_5)->_S1 = _builtinWaveLaneIndex_0;
    (&kernelContext_5)->_S2 = _builtinWaveLaneCount_0;
    ElementwiseArgs_0 device* args_0 = (ElementwiseArgs_0 device*)constants_1->arguments_0;
    int _S33 = block_1.x;
    if(_S33 >= (args_0->batch_0->count_2))
    {
        return;
    }
    int _S34 = block_1.y;
    int first_1 = _S34 * args_0->width_1;
    thread Rows_0 _S35 = args_0->in_0;
    float device* _S36 = row_of_0(&_S35, _S33);
    PlainRow_0 row_3 = PlainRow_x24init_0(_S36 + first_1);
    int _S37 = args_0->width_1;
    NormArgs_0 _S38 = args_0->norm_1;
    Team_0 _S39 = Team_x24init_0(sv_groupindex_0, int(256));
    thread PlainRow_0 _S40 = row_3;
    thread NormArgs_0 _S41 = _S38;
    thread Team_0 _S42 = _S39;
    Scaling_0 _S43 = scaling_of_0(&_S40, _S37, &_S41, &_S42, _S34, &kernelContext_5);
    int i_3 = sv_groupindex_0;
    for(;;)
    {
        if(i_3 < (args_0->width_1))
        {
        }
        else
        {
            break;
        }
        thread PlainRow_0 _S44 = row_3;
        float _S45 = PlainRow_at_0(&_S44, i_3);
        thread Scaling_0 _S46 = _S43;
        float _S47 = Scaling_of_0(&_S46, _S45, i_3, &kernelContext_5);
        float x_10;
        if(((&args_0->gate_0)->data_1) != nullptr)
        {
            thread Rows_0 _S48 = args_0->gate_0;
            float device* _S49 = row_of_0(&_S48, _S33);
            int _S50 = (first_1 + i_3) / args_0->gate_run_0;
            float _S51 = *(_S49 + _S50);
            thread ActivationArgs_0 _S52 = args_0->gate_activation_0;
            float _S53 = activate_0(_S51, &_S52);
            x_10 = _S47 * _S53;
        }
        else
        {
            x_10 = _S47;
        }
        float x_11;
        if(((&args_0->plus_0)->data_1) != nullptr)
        {
            thread Rows_0 _S54 = args_0->plus_0;
            float device* _S55 = row_of_0(&_S54, _S33);
            x_11 = x_10 + *(_S55 + (first_1 + i_3));
        }
        else
        {
            x_11 = x_10;
        }
        thread Rows_0 _S56 = args_0->out_0;
        float device* _S57 = row_of_0(&_S56, _S33);
        *(_S57 + (first_1 + i_3)) = x_11 * args_0->scale_0;
        i_3 = i_3 + int(256);
    }
    return;
}
